"""Runs the code cells of a notebook, or the Python examples of a README, with no Jupyter. It reads no old output."""

from __future__ import annotations

import ast
import builtins
import json
import os
import re
import sys
import tempfile
import textwrap
from pathlib import Path

INSTALLS = re.compile(r"(\S*python\S* -m |\{sys\.executable\} -m |sudo )?(pip3?|conda|mamba|apt|apt-get)\b")

KERNELS = {"r": (".R", "Rscript"), "julia": (".jl", "julia"), "octave": (".m", "octave"), "matlab": (".m", "octave")}
JULIA = """import REPL
function shown(cell)
    value = include_string(isdefined(REPL, :softscope) ? REPL.softscope : identity, Main, cell)
    value === nothing || endswith(rstrip(cell), ";") || println(Base.invokelatest(repr, "text/plain", value))
end"""

PYLAB = (
    "import numpy, matplotlib; from matplotlib import pylab, mlab, pyplot; from pylab import *; from numpy import *; "
    "np, plt = numpy, pyplot"
)
"""What IPython's %pylab loads."""

# For the experiment's own interpreter, which may be Python 2. A cell's last expression is shown, as Jupyter does.
DRIVER = """
import __future__, __main__, ast, json, linecache, os, shlex, subprocess, sys, traceback
def drive(name, cells):
    def display(*values):
        for value in values:
            if "pandas" in sys.modules:
                for option in ("max_columns", "max_rows", "width"):
                    sys.modules["pandas"].set_option("display." + option, 1000)
            if value is not None:
                print(repr(value))
    def run(line):
        before, sys.argv = sys.argv, shlex.split(line)
        sys.argv[0] += "" if os.path.exists(sys.argv[0]) else ".py"
        try:
            eval(compile(open(sys.argv[0], "rb").read(), sys.argv[0], "exec"), scope)
        except SystemExit as end:
            if end.code:
                raise
        sys.argv = before
    scope, flags = vars(__main__), 0
    scope.update(display=display, _os=os, _run=run, _shell=lambda line: subprocess.call(line, shell=True))
    for number, text in enumerate(cells, 1):
        place, source = "%s[cell %d]" % (name, number), text if sys.version_info[0] > 2 else text.encode("utf-8")
        linecache.cache[place] = (len(source), None, source.splitlines(True), place)
        tree = compile(source, place, "exec", ast.PyCF_ONLY_AST | flags)
        shown = tree.body and isinstance(tree.body[-1], ast.Expr) and not text.rstrip().endswith(";")
        last = ast.Expression(tree.body.pop().value) if shown else None
        code = compile(tree, place, "exec", flags)
        for feature in ("division", "print_function", "unicode_literals"):
            flags |= code.co_flags & getattr(__future__, feature).compiler_flag
        eval(code, scope)
        if last:
            display(eval(compile(last, place, "eval", flags), scope))
        if "matplotlib.pyplot" in sys.modules:  # a cell's figures are shown under it, and closed
            pyplot = sys.modules["matplotlib.pyplot"]
            if "SHOWN_FIGURES" in os.environ:
                pyplot.ioff()
                pyplot.show()
            pyplot.close("all")
sys.excepthook = traceback.print_exception
cells = json.load(open(sys.argv[2]))
os.remove(sys.argv[2])
sys.argv = sys.argv[1:2]
drive(sys.argv[0], cells)
"""


def plain_line(line: str) -> str:
    match = re.match(r"(\s*)(?:!(?!=)|%(?=[A-Za-z])(\w+)(?:\s+|$))(.*)", line)
    if not match:
        return "" if re.fullmatch(r"\?+[\w.]+|[\w.]+\?+", line.strip()) else line
    indent, magic, rest = match.groups()
    code = {
        None: "pass" if INSTALLS.match(rest.strip()) else f"_ = _shell({rest!r})",
        "time": rest,
        "cd": f"_os.chdir({rest.strip()!r})",
        "run": f"_run({re.sub(r'^(-[a-z] +)+', '', rest.strip())!r})",
        "pylab": PYLAB,
        "env": f"_os.environ.update([{re.split('[= ]+', rest.strip(), maxsplit=1)!r}])",
    }
    return f"{indent}{code.get(magic) or 'pass'}"


def plain_cell(source: str) -> str:
    first, _, rest = source.lstrip().partition("\n")
    if first.startswith("%%"):
        magic, *arguments = first[2:].split() or [""]
        if magic in ("bash", "sh"):
            return f"_ = _shell({rest!r})"
        if magic == "writefile":
            return f"with open({arguments[-1]!r}, 'w') as _:\n    _.write({rest!r})"
        source = "\n" + rest if magic in ("time", "timeit", "capture") else ""
    try:
        compile(source, "", "exec")
    except (SyntaxError, ValueError):
        return "\n".join(map(plain_line, source.split("\n")))
    return source


def suffix_of(text: str) -> str:
    """That of a script in the notebook's language."""
    metadata = json.loads(text).get("metadata", {})
    kernel = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
    return KERNELS.get(str(kernel).lower(), (".py",))[0]


def cells(text: str) -> list[str]:
    """The code cells as plain code."""
    document, plain = json.loads(text), plain_cell if suffix_of(text) == ".py" else str
    found = document["cells"] if "cells" in document else document["worksheets"][0]["cells"]
    return [plain("".join(cell.get("source", cell.get("input", "")))) for cell in found if cell["cell_type"] == "code"]


def examples(text: str) -> list[str]:
    """The Python blocks of a Markdown page, without the fragments that use names which no block before them gives."""
    found, known = [], set(dir(builtins))
    for block in re.findall(r"(?ims)^[ \t]*``` *(?:python3?|py|pycon) *\r?\n(.*?)^[ \t]*```", text):
        typed = re.findall(r"(?m)^\s*(?:>>>|\.\.\.) (.*)", block) if ">>> " in block else []
        source = "\n".join(typed) or textwrap.dedent(block)
        try:
            nodes = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError):
            continue
        used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        given = {
            str(name).partition(".")[0]
            for node in nodes
            for name in (getattr(node, field, None) for field in ("asname", "name", "arg", "id"))
            if not isinstance(node, ast.keyword) and not isinstance(getattr(node, "ctx", None), ast.Load)
        }
        if used <= known | given or "*" in known | given:
            found.append(source)
            known |= given
    return found


if __name__ == "__main__":
    notebook = Path(sys.argv[1])
    text = notebook.read_text("utf-8-sig")
    os.chdir(notebook.parent)
    suffix = ".py" if notebook.suffix == ".md" else suffix_of(text)
    if suffix != ".py":
        # Beside the notebook, since Julia includes files from the script's folder.
        script = Path(f"{notebook.stem}_cells{suffix}")
        code = cells(text)
        if suffix == ".jl":
            quoted = (json.dumps(each, ensure_ascii=False).replace("$", "\\$") for each in code)
            code = [JULIA, *(f"shown({each})" for each in quoted)]
        script.write_text("\n".join(code) + "\n", "utf-8")
        os.utime(script, (946684800, 946684800))  # as the working copy's files have it, so that it is no output
        program = dict(KERNELS.values())[suffix]
        os.execvp(program, [program, str(script)])
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        json.dump((examples if notebook.suffix == ".md" else cells)(text), file)
    os.execvp("python", ["python", "-c", DRIVER, notebook.name, file.name])
