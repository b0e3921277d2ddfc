"""`pip install -e .` for a set-up step. The package's code stays where it is, and the environment is not changed.

Its commands and its metadata go to .setup/site, and .setup/paths lists the folders from which it is imported.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def home_of(name: str, installed: Path, folder: Path) -> Path | None:
    """The folder of the source that holds what was installed under this name."""
    files = [path.relative_to(installed) for path in installed.glob(f"{name}/**/*.py")] or [Path(name)]
    homes = [folder, *sorted(path for path in folder.iterdir() if path.is_dir() and path.name != "build")]
    return next((home for home in homes if any((home / file).is_file() for file in files)), None)


def main(folder: Path) -> int:
    source = Path(os.environ["SRC"]).resolve()
    with tempfile.TemporaryDirectory() as name:
        installed = Path(name)
        command = ["python", "-m", "pip", "install", "--no-deps", "--no-compile", "--no-build-isolation", "--no-index"]
        # setuptools_scm would ask git, which a copy of the source does not have.
        env = {"SETUPTOOLS_SCM_PRETEND_VERSION": "0", "PBR_VERSION": "0.0.0", **os.environ, "PIP_TARGET": name}
        if status := subprocess.run([*command, str(folder)], env=env).returncode:
            return status
        for top in sorted(installed.iterdir()):
            home = None if top.name == "bin" else home_of(top.name, installed, folder)
            if home:
                with (source / ".setup/paths").open("a") as paths:
                    print(home.relative_to(source), file=paths)
            for file in (path for path in (top, *top.rglob("*")) if path.is_file()):
                target = (home or source / ".setup/site") / file.relative_to(installed)
                if file.suffix == ".so" or not target.exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, target)
    shutil.rmtree(folder / "build/lib", ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
