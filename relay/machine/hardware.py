"""What this machine has."""

import csv
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil


class Gpu(NamedTuple):
    number: str
    uuid: str
    name: str
    memory: str
    driver: str

    def __str__(self) -> str:
        return f"{self.name}, {self.memory}, driver {self.driver}"


@cache
def gpus() -> tuple[Gpu, ...]:
    """The NVIDIA GPUs that this process may use."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ()
    return visible(listing, os.environ.get("CUDA_VISIBLE_DEVICES"))


def visible(listing: str, chosen: str | None) -> tuple[Gpu, ...]:
    """`chosen` names GPUs as CUDA_VISIBLE_DEVICES does: by number, or by the start of a UUID."""
    every = [Gpu(*row) for row in csv.reader(listing.splitlines(), skipinitialspace=True) if len(row) == 5]
    if chosen is None:
        return tuple(every)
    names = [name.strip() for name in chosen.split(",") if name.strip()]
    return tuple(gpu for name in names for gpu in every if name == gpu.number or gpu.uuid.startswith(name))


def machine(used: Sequence[Gpu] = ()) -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": str(os.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()} {' '.join(platform.libc_ver())}".strip(),
    } | {f"gpu {number}": str(gpu) for number, gpu in enumerate(used)}
