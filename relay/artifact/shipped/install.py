"""Builds the environment from the locks beside this file. Every download is checked against its hash.

Usage: install.py [fetch | build]. `fetch` only unpacks; `build` runs the packages' own code. The default is both.
The environments that single experiments have of their own are built too, unless ONLY_ENV names one or is empty.
"""

from __future__ import annotations

import fcntl
import filecmp
import hashlib
import io
import json
import os
import platform
import re
import shutil
import ssl
import struct
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

SETUP = Path(__file__).resolve().parent
WORK = SETUP.parent / ".work"
PREFIX = Path(os.environ.get("ENV_ROOT") or WORK / "env").absolute()
LOCKS = SETUP
if OWN := os.environ.get("ONLY_ENV"):
    PREFIX, LOCKS = Path(os.environ.get("OWN_ENV_ROOT") or f"{PREFIX}-{OWN}"), SETUP / "environments" / OWN
CACHE = Path(os.environ.get("CACHE_ROOT") or WORK / "cache").absolute()
PYTHON = PREFIX / "bin/python"
PYTHON2 = PREFIX / "bin/python2"
STAMP = PREFIX / ".locked"
FROM_SOURCE = "# Built from source:\n"
FROM_GIT = "# From git:\n"
OTHER_LOCKS = ("r.lock", "julia/Project.toml", "julia/Manifest.toml")
SOURCES = PREFIX / "sources"
NOT_BUILT = "could not be built from source"
NO_JULIA_PACKAGES = "Julia's packages could not be installed."
NOT_INSTALLED = "The packages could not be installed."


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


def download(address: str, expected: str) -> bytes:
    import urllib.request  # slow to import, and each launcher calls this script, mostly with nothing to do

    with urllib.request.urlopen(address, timeout=120) as reply:
        content: bytes = reply.read()
    if digest(content) != expected:
        sys.exit(f"{address} does not match its hash.")
    return content


def tools() -> Path:
    """uv and py-rattler, unpacked from their wheels, so that the machine needs no pip."""
    lock = (SETUP / "tools.lock").read_text()
    folder = CACHE / f"tools-{digest(lock.encode())[:12]}"
    if not folder.exists():
        system = "macosx" if sys.platform == "darwin" else "manylinux"
        wheels = [line.split() for line in lock.splitlines() if re.search(f"{system}[^/ ]*_{platform.machine()}", line)]
        if not wheels:
            sys.exit(f"This setup does not support {platform.platform()}. Use the Dockerfile.")
        partial = Path(tempfile.mkdtemp(dir=CACHE))
        for url, expected in {url.rpartition("/")[2].partition("-")[0]: (url, sha) for url, sha in wheels}.values():
            zipfile.ZipFile(io.BytesIO(download(url, expected))).extractall(partial)
        shutil.move(str(next(partial.glob("uv-*.data/scripts/uv"))), partial / "uv-program")
        (partial / "uv-program").chmod(0o755)
        partial.chmod(0o755)
        partial.rename(folder)
    return folder


async def interpreter() -> None:
    sys.path.insert(0, str(tools()))
    import rattler

    lock = json.loads((LOCKS / "conda.lock").read_text())
    if lock["platform"] == str(rattler.Subdir.current()):
        records = [
            rattler.RepoDataRecord(
                rattler.PackageRecord(
                    **each["record"] | {"build": rattler.BuildString.new_unchecked(each["record"]["build"])},
                    sha256=bytes.fromhex(each["sha256"]),
                ),
                each["url"].rpartition("/")[2],
                each["url"],
                each["url"].rsplit("/", 2)[0],
            )
            for each in lock["packages"]
        ]
    else:
        print(f"The interpreter was locked for {lock['platform']}; taking the nearest build for this machine.")
        records = await rattler.solve(["conda-forge"], lock["specs"], virtual_packages=rattler.VirtualPackage.detect())
    # The path is pasted into Python's own source, where a quote breaks it. Python finds its true home by itself.
    pasted = re.sub(r"""['"\\]""", "_", str(PREFIX))
    await rattler.install(
        records,
        PREFIX,
        cache_dir=CACHE / "conda",
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=pasted,
        config=rattler.Config.from_toml("allow-hard-links = false"),  # or a write here would change the cache too
    )


def install(requirements: str, *options: str) -> bool:
    if not re.search("==| @ ", requirements):
        return True
    checked = [] if " @ git+" in requirements else ["--require-hashes"]  # a commit's name is its hash
    if PYTHON2.exists():
        command = [str(PYTHON), "-m", "pip", "--disable-pip-version-check", "--no-python-version-warning", "install"]
        options = ("--no-cache-dir", "--no-compile", "--no-warn-script-location")
    else:
        command = [str(tools() / "uv-program"), "pip", "install", "--no-config", "--system-certs", "--link-mode=copy"]
        command += ["--python", str(PYTHON)]
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as file:
        file.write(requirements)
        file.flush()
        return subprocess.run([*command, *options, "--no-deps", *checked, "-r", file.name]).returncode == 0


def fetch(wheels: str) -> None:
    import asyncio

    if PREFIX.exists() and any(PREFIX.iterdir()) and not STAMP.exists():
        sys.exit(f"{PREFIX} holds other files. Set ENV_ROOT to a new folder.")
    shutil.rmtree(PREFIX, ignore_errors=True)
    PREFIX.mkdir(parents=True, exist_ok=True)
    STAMP.write_text("unfinished")
    print(f"Installing the environment in {PREFIX}", flush=True)
    asyncio.run(interpreter())
    if not PYTHON2.exists() and not install(wheels, "--no-build", "--cache-dir", str(CACHE / "uv")):
        sys.exit(NOT_INSTALLED)
    for name, address, expected in r_packages():
        fetch_r_package(name, address, expected)


def r_packages() -> list[list[str]]:
    """Each with its address and its hash or commit, after those that it needs."""
    lines = (LOCKS / "r.lock").read_text().splitlines() if (LOCKS / "r.lock").exists() else []
    return [[words[0], *words[2:]] for words in map(str.split, lines) if words[0] != "#"]


def fetch_r_package(name: str, address: str, expected: str) -> None:
    SOURCES.mkdir(exist_ok=True)
    if address.startswith("git+"):
        url, _, folder = address[4:].partition("#")
        git, clone = str(PREFIX / "bin/git"), str(SOURCES / name)
        archive = ["archive", f"--prefix={name}/", "-o", f"../{name}.tar.gz", f"{expected}:{folder}"]
        for command in (["clone", "-q", "--bare", "--", url, clone], ["-C", clone, *archive]):
            if subprocess.run([git, *command]).returncode:
                sys.exit(f"The R package {name} could not be fetched from {url}.")
        return
    (SOURCES / f"{name}.tar.gz").write_bytes(download(address, expected))


def activate() -> None:
    """Notes the variables that the packages ask for, for the launchers, and sets them for what is built here."""
    before = {"PATH": f"{PREFIX}/bin:/usr/bin:/bin", "CONDA_PREFIX": str(PREFIX), "HOME": tempfile.gettempdir()}
    script = 'for each in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$each"; done >/dev/null 2>&1; env -0'
    listed = subprocess.run(["bash", "-c", script], env=before, capture_output=True, text=True).stdout.split("\0")
    pairs = (each.partition("=")[::2] for each in listed)
    found = {name: value for name, value in pairs if value and not re.match("(PATH|HOME|PWD|SHLVL|_)$|JULIA_", name)}
    if (PREFIX / "bin/gcc").exists():
        found.update(CPATH=f"{PREFIX}/include:{PREFIX}/include/eigen3", CMAKE_PREFIX_PATH=str(PREFIX))
        found.update(dict.fromkeys(("LIBRARY_PATH", "LD_RUN_PATH"), f"{PREFIX}/lib"))
    if (PREFIX / "bin/julia").exists():
        # The first depot must be one that a run can write to.
        found.update(JULIA_DEPOT_PATH=f"~/.julia:{PREFIX}/julia/depot:{PREFIX}/share/julia", JULIA_PKG_OFFLINE="true")
        found.update(JULIA_LOAD_PATH=f"@:{PREFIX}/julia/project:@stdlib", JULIA_PROJECT="@.", GKSwstype="100")
    (PREFIX / ".variables.json").write_text(json.dumps(found))
    os.environ.update(found, PATH=f"{PREFIX}/bin:{os.environ['PATH']}")
    if (PREFIX / "bin/dot").exists():
        subprocess.run(["dot", "-c"], capture_output=True)  # finds its plugins


def build_r_packages() -> None:
    for name, *_ in r_packages():
        if subprocess.run(["R", "CMD", "INSTALL", "--no-docs", str(SOURCES / f"{name}.tar.gz")]).returncode:
            sys.exit(f"The R package {name} {NOT_BUILT}.")
    shutil.rmtree(SOURCES, ignore_errors=True)


def build_julia_packages() -> None:
    shutil.copytree(LOCKS / "julia", PREFIX / "julia/project")
    env = {**os.environ, "JULIA_DEPOT_PATH": f"{PREFIX}/julia/depot:{PREFIX}/share/julia", "JULIA_PKG_OFFLINE": "false"}
    command = ["julia", f"--project={PREFIX}/julia/project", "-e", "using Pkg; Pkg.instantiate()"]
    if subprocess.run(command, env=env).returncode:
        sys.exit(NO_JULIA_PACKAGES)


def clear_executable_stack(library: Path) -> None:
    """From glibc 2.41 on, a library that asks for one does not load. Old PyTorch asks, and does not need it."""
    before = library.stat()
    with library.open("r+b") as file:
        header = file.read(64)
        if len(header) < 64 or not header.startswith(b"\x7fELF\x02\x01"):
            return
        start, size, number = struct.unpack_from("<Q14xHH", header, 32)
        for at in range(start, start + size * number, size):
            file.seek(at)
            kind, flags = struct.unpack("<II", file.read(8))
            if kind == 0x6474E551 and flags & 1:  # PT_GNU_STACK, with PF_X
                file.seek(at + 4)
                file.write(struct.pack("<I", flags & ~1))
                file.flush()
                os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))


def borrow_bytecode(other: Path) -> None:
    """From another environment, for the sources that are the same in both. Compiling then passes over those."""
    for theirs, _, names in os.walk(other / "lib"):
        if theirs.endswith("/__pycache__"):
            ours = PREFIX / os.path.relpath(theirs, other)
            for name in set(names).difference(os.listdir(ours) if ours.is_dir() else ()):
                source = name.partition(".")[0] + ".py"
                with suppress(OSError):
                    if name.endswith(".pyc") and filecmp.cmp(
                        f"{theirs}/../{source}", ours.with_name(source), shallow=False
                    ):
                        ours.mkdir(exist_ok=True)
                        shutil.copy(f"{theirs}/{name}", ours)


def build(wheels: str, sources: str) -> None:
    activate()
    # pip, unlike uv, runs inside the environment that it fills, and so may run what it installs.
    if PYTHON2.exists() and not install(wheels):
        sys.exit(NOT_INSTALLED)
    # First against the locked setuptools and numpy, as pip built packages then; else with what the package asks for.
    for part in sources.split(FROM_GIT):
        if not (install(part, "--no-cache", "--no-build-isolation") or install(part, "--no-cache")):
            sys.exit(f"A package {NOT_BUILT}.")
    build_r_packages()
    if (LOCKS / "julia").exists():
        build_julia_packages()
    system, version = platform.libc_ver()
    if system == "glibc" and tuple(map(int, version.split(".")[:2])) >= (2, 41):
        for library in PREFIX.glob("lib/python*/site-packages/**/*.so*"):
            with suppress(OSError, ValueError, struct.error):
                clear_executable_stack(library)
    if "BYTECODE_ROOT" in os.environ:
        borrow_bytecode(Path(os.environ["BYTECODE_ROOT"]))
    if PYTHON.exists():
        # Without `site`, no package's code runs.
        alone, jobs = ([], []) if PYTHON2.exists() else (["-I", "-S"], ["-j", "0"])
        compiling = [
            str(PYTHON),
            *alone,
            "-m",
            "compileall",
            "-q",
            *jobs,
            "-x",
            "/tests?/",
            *map(str, PREFIX.glob("lib/python*.*/")),
        ]
        subprocess.run(compiling, capture_output=True)


def is_installed(stamp: str) -> bool:
    return STAMP.exists() and STAMP.read_text() == stamp


def main(stages: list[str]) -> None:
    locks = (LOCKS / name for name in ("conda.lock", "requirements.lock", *OTHER_LOCKS))
    stamp = digest(bytes(PREFIX), *(lock.read_bytes() for lock in locks if lock.exists()))
    wheels, _, sources = (LOCKS / "requirements.lock").read_text().partition(FROM_SOURCE)
    for name in ("PYTHONPATH", "PYTHONHOME"):
        os.environ.pop(name, None)
    # Each tool has its own idea of which certificates to trust; all are to follow the machine's Python.
    certificates = ssl.get_default_verify_paths().cafile
    for name in ("SSL_CERT_FILE", "PIP_CERT") if certificates else ():
        os.environ.setdefault(name, str(certificates))
    if "PIP_INDEX_URL" in os.environ:
        os.environ.setdefault("UV_DEFAULT_INDEX", os.environ["PIP_INDEX_URL"])
    if "fetch" in stages and not is_installed(stamp):
        CACHE.mkdir(parents=True, exist_ok=True)
        # Launchers that start together share one installation, also on several machines of a cluster.
        fcntl.flock(os.open(CACHE / "install.lock", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX)
    if is_installed(stamp):
        return
    if "fetch" in stages:
        fetch(wheels)
    if "build" in stages:
        build(wheels, sources)
        STAMP.write_text(stamp)


if __name__ == "__main__":
    for other in sorted(SETUP.glob("environments/*")) if OWN is None else ():
        if subprocess.run([sys.executable, "-IB", __file__], env={**os.environ, "ONLY_ENV": other.name}).returncode:
            sys.exit(1)
    try:
        main(sys.argv[1:] or ["fetch", "build"])
    except OSError as error:
        sys.exit(f"Setup failed: {error}")
    # py-rattler's threads can crash an interpreter that is shutting down.
    sys.stdout.flush()
    os._exit(0)
