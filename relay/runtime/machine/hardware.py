"""This machine's GPUs, processor and disks, and warnings about what will not work on it."""

import csv
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

NETWORK = re.compile(
    r"nfs4?|cifs|smb(3|fs)|afs|9p|lustre|gpfs|beegfs|ceph|panfs|wekafs|fuse\.(sshfs|glusterfs|ceph-fuse)"
)


class Gpu(NamedTuple):
    number: str
    uuid: str
    name: str
    memory: str
    driver: str
    capability: str = ""

    def __str__(self) -> str:
        capability = f", compute capability {self.capability}" if self.capability else ""
        return f"{self.name}, {self.memory}, driver {self.driver}{capability}"


@cache
def gpus() -> tuple[Gpu, ...]:
    """The NVIDIA GPUs that this process may use."""
    # A driver before version 510 does not know of compute_cap.
    for fields in ("index,uuid,name,memory.total,driver_version" + more for more in (",compute_cap", "")):
        with suppress(OSError, subprocess.SubprocessError):
            query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
            listing = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
            return visible(listing, os.environ.get("CUDA_VISIBLE_DEVICES"))
    return ()


def visible(listing: str, chosen: str | None) -> tuple[Gpu, ...]:
    """`chosen` names GPUs as CUDA_VISIBLE_DEVICES does: by number, or by the start of a UUID."""
    every = [Gpu(*row) for row in csv.reader(listing.splitlines(), skipinitialspace=True) if len(row) in (5, 6)]
    if chosen is None:
        return tuple(every)
    names = [name.strip() for name in chosen.split(",") if name.strip()]
    return tuple(gpu for name in names for gpu in every if name == gpu.number or gpu.uuid.startswith(name))


def limits_of_platform() -> str | None:
    """What a person should know at once, on any machine but Linux on x86-64."""
    said = []
    if platform.system() == "Darwin":
        said.append("On macOS, experiments run in Docker, which must be started, and they cannot use a GPU.")
    if platform.machine().lower() in ("arm64", "aarch64"):
        said.append(
            "This is an ARM machine. Code from 2022 on mostly runs, but few older Python packages were built for ARM, "
            "and TensorFlow 1 never was. For older code, use an x86-64 Linux machine, or try a later date with --as-of."
        )
    return " ".join(said) or None


def network_disk(folder: Path) -> str | None:
    """The kind of file system that holds the folder, if machines share it."""
    holding = [each for each in psutil.disk_partitions(all=True) if folder.is_relative_to(each.mountpoint)]
    # Of several mounts on one folder, such as the automounter's and then NFS, the last is in force.
    kind = max(reversed(holding), key=lambda each: len(each.mountpoint)).fstype if holding else ""
    return kind if NETWORK.fullmatch(kind) else None


def risk_to_store(home: Path) -> str | None:
    if not (kind := network_disk(home)):
        return None
    return (
        f"The store in {home} is on a network disk ({kind}), where SQLite's log is unsafe: using it from two machines "
        "can lose runs. Set RELAY_HOME to a folder on a local disk, or share a store with RELAY_NATS_URL."
    )


def machine(used: Sequence[Gpu] = ()) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": str(os.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()} {' '.join(platform.libc_ver())}".strip(),
    } | {f"gpu {number}": str(gpu) for number, gpu in enumerate(used)}
