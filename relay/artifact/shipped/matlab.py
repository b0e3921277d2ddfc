"""Stands for the `matlab` and `octave` commands: runs MATLAB code in Octave as MATLAB's desktop would.

The repository's functions are on the path, a script may end in its own functions, and nothing waits for a screen.
"""

from __future__ import annotations

import os
import re
import sys
import tempfile
from pathlib import Path

START = """warning("off", "all"); pause("off"); set(0, "defaultfigurevisible", "off");
addpath(getenv("CODE_FOLDERS"), "-end"); addpath(getenv("FUNCTIONS")); atexit("keep_figures");
"""
FUNCTIONS = {
    # With no screen, a figure that is made visible is drawn in letters among the results.
    "figure": """function varargout = figure(varargin)
  persistent original = getappdata(0, "figure");
  made = original(varargin{:}); set(made, "visible", "off"); varargout(1:nargout) = {made};
end""",
    "keep_figures": """function keep_figures()
  folder = getenv("SHOWN_FIGURES");
  if isempty(folder), return; end
  for each = sort(get(0, "children"))(1:min(end, 200))'
    try, mkdir(folder); print(each, "-dpng", sprintf("%s/%03d.png", folder, numel(readdir(folder)) - 1)); end
  end
end""",
}


def split_off_functions(script: Path, folder: Path) -> bool:
    """Octave knows a script's functions only once it has passed them. Whether the file is itself a function."""
    text = script.read_bytes()
    body, *functions = re.split(rb"(?m)^(?=function\b)", text)
    if functions and not re.sub(rb"(?ms)^\s*%\{.*?^\s*%\}|[%#][^\n]*", b"", body).strip():
        return True
    for each in functions:
        if name := re.match(rb"function\s+(?:[^=(\n]*=\s*)?(\w+)", each):
            (folder / f"{name[1].decode()}.m").write_bytes(each)
    return False


def code_folders(source: Path) -> list[str]:
    """Without those that differ on what a name means, unless the working folder settles it."""
    files = [
        path for path in source.rglob("*.m") if not re.search(r"/([.@+]|private/)", f"/{path.relative_to(source)}")
    ]
    sizes: dict[str, set[int]] = {}
    for path in (path for path in files if path.is_file() and not Path(path.name).exists()):
        sizes.setdefault(path.name, set()).add(path.stat().st_size)
    torn = {path.parent for path in files if len(sizes.get(path.name, ())) > 1 and path.name != "Contents.m"}
    return sorted(map(str, {path.parent for path in files} - torn))


def main(arguments: list[str]) -> None:
    folder, octave = Path(tempfile.mkdtemp()), f"{os.environ['ENV_ROOT']}/bin/octave-cli"
    for name, text in FUNCTIONS.items():
        (folder / f"{name}.m").write_text(text)
    told = [code for flag, code in zip(arguments, arguments[1:]) if flag in ("-r", "-batch", "--eval")]
    scripts = [Path(word) for word in arguments if word.endswith(".m") and not told]
    named = [*scripts, *(Path(f"{word}.m") for code in told for word in re.findall(r"[\w/]+", code))]
    is_function = [split_off_functions(each, folder) for each in named if each.is_file()]
    # Text for its standard input is run if nothing else is named, as in `matlab < main.m`.
    code = told[0] if told else 'source(getenv("SCRIPT"))' if scripts else "eval(fread(stdin, Inf, 'char=>char')')"
    if scripts and is_function[:1] == [True]:
        code = '[folder, name] = fileparts(getenv("SCRIPT")); addpath(folder); feval(name);'
    os.environ["CODE_FOLDERS"] = os.pathsep.join([".", *code_folders(Path(os.environ["SRC"]))])
    os.environ.update(FUNCTIONS=str(folder), SCRIPT=str(scripts[0].absolute()) if scripts else "")
    (folder / "start").write_text(f'setappdata(0, "figure", @figure); {START}{code}\n')
    rest = arguments[arguments.index(str(scripts[0])) + 1 :] if scripts and str(scripts[0]) in arguments else []
    os.execv(octave, [octave, "--quiet", "--no-history", "--no-init-file", str(folder / "start"), *rest])


if __name__ == "__main__":
    main(sys.argv[1:])
