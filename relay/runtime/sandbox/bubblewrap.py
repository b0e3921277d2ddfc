"""The Linux sandbox: new namespaces, a read-only system, and only the job's own folders."""

import asyncio
import shutil
import ssl
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from relay.errors import Unavailable
from relay.runtime.machine.scratch import locked
from relay.runtime.sandbox.job import Job, Mount
from relay.runtime.sandbox.process import INTERPRETER, PYTHON, SHM, Sandbox
from relay.settings import Settings
from relay.text import one_line

ISOLATE = [
    "--unshare-all",
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--proc",
    "/proc",
    "--dev",
    "/dev",
    "--tmpfs",
    SHM,
]
NO_NESTING = ["--unshare-user", "--disable-userns"]
"""In a user namespace of its own, a job could mount memory that nothing measures. bubblewrap 0.8 can forbid that."""
SYSTEM = [
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system/cpu"),
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "hosts", "ld.so.cache", "nsswitch.conf", "passwd", "group")),
    *(f"/etc/{name}" for name in ("ssl/certs", "ssl/cert.pem", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust")),
    # Not the whole prefix: that may be ~/.local, which holds the store.
    *(str(PYTHON / name) for name in ("bin", "lib", "lib64")),
    # conda's Python keeps the certificates that it trusts in its own prefix.
    *(getattr(ssl.get_default_verify_paths(), f"openssl_{name}") for name in ("cafile", "capath")),
]
PROGRAMS = "/relay/bin"
KERNEL = Path("/proc/sys")
FORBIDDING = {
    ("kernel/apparmor_restrict_unprivileged_userns", "1"): (
        "AppArmor forbids its user namespaces, as on Ubuntu from 24.04 on. As root, give {program} the profile in "
        "docs/machines.md, or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
    ),
    ("kernel/unprivileged_userns_clone", "0"): (
        "User namespaces are turned off. As root, run `sysctl kernel.unprivileged_userns_clone=1`."
    ),
    ("user/max_user_namespaces", "0"): (
        "User namespaces are turned off. As root, run `sysctl user.max_user_namespaces=15000`."
    ),
}
"""The kernel's settings that stop bubblewrap, each with its remedy."""


class Bubblewrap(Sandbox):
    name = "bubblewrap"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.program, self.isolate = working_program(settings.cache / "bubblewrap")

    def path(self, mount: Mount) -> str:
        return mount.inside

    def programs(self) -> str:
        return PROGRAMS

    def prefix(self, job: Job, env: Mapping[str, str]) -> list[str]:
        argv = [self.program, *self.isolate, "--hostname", "sandbox", "--bind", str(job.tmp), "/tmp", "--chdir", "/tmp"]
        shown: list[str] = []
        if job.network:
            argv.append("--share-net")
            shown += ["/etc/resolv.conf", *filter(None, map(env.get, ("SSL_CERT_FILE", "SSL_CERT_DIR")))]
        if job.gpus:
            shown += ["/sys/bus/pci", "/sys/devices", "/sys/module"]
            # Which card a device file is depends on the driver, so all are bound, and CUDA_VISIBLE_DEVICES picks.
            for device in [*Path("/dev").glob("nvidia*"), Path("/dev/dxg")]:
                argv += ["--dev-bind-try", str(device), str(device)]
        argv += system(shown)
        for mount in job.mounts:
            argv += ["--bind" if mount.writable else "--ro-bind", str(mount.host), mount.inside]
        # Otherwise a program could write anywhere, and results under its author's path would vanish unseen.
        return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--"]


def system(more: list[str]) -> list[str]:
    """The options that show a job the system, and those paths too."""
    argv = ["--symlink", str(INTERPRETER), f"{PROGRAMS}/python3"]
    inside = tuple(f"{each}/" for each in SYSTEM)
    for path in dict.fromkeys([*SYSTEM, *more]):
        if not path.startswith(inside):
            argv += ["--ro-bind-try", path, path]
    return argv


@cache
def working_program(prefix: Path) -> tuple[str, list[str]]:
    """The program, and the strictest options that work here."""
    if sys.platform != "linux":
        raise Unavailable("The bubblewrap sandbox needs Linux.")
    program = shutil.which("bwrap") or install(prefix)
    for isolate in ([*ISOLATE, *NO_NESTING], ISOLATE):
        trial = subprocess.run([program, "--ro-bind", "/", "/", *isolate, "true"], capture_output=True, text=True)
        if not trial.returncode:
            check_python([program, *isolate])
            return program, isolate
    raise Unavailable(f"bubblewrap cannot start here ({one_line(trial.stderr)}). {remedy().format(program=program)}")


def remedy() -> str:
    for (setting, value), advice in FORBIDDING.items():
        if (KERNEL / setting).exists() and (KERNEL / setting).read_text().strip() == value:
            return advice
    return "Allow user namespaces."


def check_python(start: list[str]) -> None:
    """Raises `Unavailable` if Python fails in the sandbox, as a cluster's may, so that no study is blamed for it."""
    argv = [*start, *system([]), f"{PROGRAMS}/python3", "-ISc", "import _ssl, zlib"]
    if (trial := subprocess.run(argv, env={}, capture_output=True, text=True)).returncode:
        raise Unavailable(
            f"{INTERPRETER} does not work in the sandbox ({one_line(trial.stderr[-200:])}). "
            "Install ReproRelay with a Python from conda, from uv or from the system."
        )


def install(prefix: Path) -> str:
    async def fetch() -> None:
        import rattler

        records = await rattler.solve(["conda-forge"], ["bubblewrap"], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=prefix.with_name("bubblewrap-packages"), show_progress=False)

    with locked(prefix.with_suffix(".lock")):
        if not (prefix / "ready").exists():
            try:
                asyncio.run(fetch())
            except Exception as error:  # rattler's errors share no base class
                raise Unavailable(f"bubblewrap is missing and could not be fetched ({error}). Install it.") from None
            (prefix / "ready").touch()
    return str(prefix / "bin/bwrap")
