"""A job as a tree of this machine's processes, with nothing left alive at the end."""

import os
import re
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import IO

import psutil

from relay.chain import sha256
from relay.runtime.machine.folders import INODE, size
from relay.runtime.sandbox.job import Job, Limits, Mount, Result, Usage, watch
from relay.settings import Settings

PYTHON = Path(sys.base_prefix)
INTERPRETER = PYTHON / f"bin/python{sysconfig.get_python_version()}"
"""What `python3` means in a job. The one beside it may be too old for an artifact's scripts, as on RHEL 8 and 9."""

# These tune numeric libraries to the processor; some old builds compute wrong results without them.
TUNING = re.compile(r"OPENBLAS_\w+|OMP_NUM_THREADS|MKL_(NUM_THREADS|CBWR)")
DOWNLOADS = re.compile(
    r"(?i:https?_proxy|no_proxy)|SSL_CERT_(FILE|DIR)|(PIP|UV)_(EXTRA_)?INDEX_URL|UV_(DEFAULT_INDEX|HTTP_TIMEOUT)"
    r"|JULIA_PKG_SERVER"
)
DRIVER = "/usr/local/nvidia"
"""Where NVIDIA's container tools put the driver, on machines that are containers themselves."""
SHM = "/dev/shm"


def tuning() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if TUNING.fullmatch(name)}


def downloading() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if DOWNLOADS.fullmatch(name)}


class Sandbox:
    """Limits without isolation: `--sandbox none`."""

    name = "none"

    def __init__(self, settings: Settings) -> None:
        self.limits, self.cache = Limits.of(settings), settings.cache

    def programs(self) -> str:
        """The folder that is first on a job's PATH, with `python3` in it."""
        (folder := self.cache / "python" / sha256(bytes(INTERPRETER))[:16]).mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / "python3").symlink_to(INTERPRETER)
        return str(folder)

    def path(self, mount: Mount) -> str:
        """Where a job sees the mount."""
        return str(mount.host)

    def prefix(self, job: Job, env: Mapping[str, str]) -> list[str]:
        return []

    def environment(self, job: Job) -> dict[str, str]:
        (job.tmp / "home").mkdir(parents=True, exist_ok=True)
        tmp = self.path(Mount(job.tmp, "/tmp"))
        env = {"PATH": f"{self.programs()}:/usr/local/bin:/usr/bin:/bin", "HOME": f"{tmp}/home", "TMPDIR": tmp}
        # With no GPU asked for, none may be found: the run would be recorded as one on the CPU.
        env |= {"LC_ALL": "C.UTF-8", "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in job.gpus)}
        if job.gpus:
            env |= {"PATH": f"{env['PATH']}:{DRIVER}/bin", "LD_LIBRARY_PATH": f"{DRIVER}/lib64"}
        return env | tuning() | (downloading() if job.network else {}) | dict(job.env)

    def command(self, job: Job) -> list[str]:
        """The job's command under a memory limit, which stops a sudden allocation. CUDA maps too much to have one."""
        memory = "" if job.gpus else f"-d {self.limits.memory // 1024}"
        return ["bash", "-c", f'ulimit -c 0 {memory} 2>/dev/null; exec "$@"', "job", *job.argv]

    def run(self, job: Job, stop: Event, say: Callable[[str], None] = lambda line: None) -> Result:
        env = self.environment(job)
        return watched([*self.prefix(job, env), *self.command(job)], env, job, self.limits, stop, say)


def watched(
    argv: list[str],
    env: Mapping[str, str],
    job: Job,
    limits: Limits,
    stop: Event,
    say: Callable[[str], None] = lambda line: None,
    stdin: int | IO[str] = subprocess.DEVNULL,
) -> Result:
    with subprocess.Popen(
        argv,
        cwd=job.tmp,
        env=env,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        family = Family(process, limits.memory)
        try:
            return watch(family, job, limits, stop, say)
        finally:
            family.kill()


class Family:
    """A process and all its descendants."""

    def __init__(self, process: "subprocess.Popen[bytes]", max_memory: int) -> None:
        assert process.stdout
        self.process, self.max_memory, self.output = process, max_memory, process.stdout.fileno()
        self.members: set[psutil.Process] = set()
        self.shm: int | None = None
        """A descriptor of the job's own /dev/shm, once it has one."""

    def status(self, wait: float) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(wait)
        return None

    def look(self) -> None:
        with suppress(psutil.Error):
            if self.process.returncode is None:
                root = psutil.Process(self.process.pid)
                self.members.update([root, *root.children(recursive=True)])
        self.members = {each for each in self.members if each.is_running()}

    def shared_memory(self) -> tuple[int, int]:
        """The bytes that the job's own /dev/shm holds, and those of its files that have a name."""
        for process in self.members if sys.platform == "linux" else ():
            with suppress(OSError):
                path = f"/proc/{process.pid}/root{SHM}"
                if self.shm is None and not (os.path.exists(SHM) and os.path.samefile(path, SHM)):
                    self.shm = os.open(path, os.O_PATH)
        if self.shm is None:
            return 0, 0
        disk = os.fstatvfs(self.shm)
        held = (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (disk.f_files - disk.f_ffree) * INODE
        return held, size(Path(f"/proc/self/fd/{self.shm}"))

    def usage(self) -> Usage:
        """What they use now. Forked workers share pages, so an excess of memory is measured again, exactly."""
        self.look()
        shared, files = self.shared_memory()
        rough, exact, threads = shared, shared, 0
        for process in self.members:
            with suppress(psutil.Error):
                rough, threads = rough + process.memory_info().rss, threads + process.num_threads()
        if rough <= self.max_memory:
            return Usage(rough, threads, files)
        for process in self.members:
            with suppress(psutil.Error):
                info = process.memory_full_info()
                exact += getattr(info, "pss", info.uss)
                if shared:  # those pages are counted already
                    mapped = (each for each in process.memory_maps() if each.path.startswith(f"{SHM}/"))
                    exact -= sum(max(0, each.pss - each.anonymous) for each in mapped)
        return Usage(exact, threads, files)

    def kill(self) -> None:
        self.look()
        with suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        for each in self.members:
            with suppress(psutil.Error):
                each.kill()
        self.process.wait()
        if self.shm is not None:
            os.close(self.shm)
