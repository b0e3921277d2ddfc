"""A large source through three NATS nodes and nine bots with their own caches, and each process's peak memory.

python ops/benchmark_large.py [MEGABYTES]
"""

import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from local import STUDY, Cluster, study

from relay.bot import load_bots
from relay.settings import load


def peak(pid: int) -> float:
    with suppress(OSError, TypeError):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    return 0


def main(folder: Path, megabytes: int) -> None:
    source, tasks = study(folder, STUDY.format(seconds=0))
    # Half in one file, a quarter in files of 10 MB, and a quarter in files of 100 kB. None of it can be compressed.
    for name, size, number in (
        ("big", megabytes // 2 * 10**6, 1),
        ("mid", 10**7, megabytes // 40),
        ("small", 10**5, megabytes * 10 // 4),
    ):
        for index in range(number):
            with (source / f"{name}{index}.bin").open("wb") as file:
                file.writelines(os.urandom(10**5) for _ in range(size // 10**5))

    def own_cache(name: str) -> str:
        """Only the environments are shared, so that every blob has to cross."""
        (cache := folder / f"{name}-cache").mkdir()
        for shared in ("environments", "resolved", "packages"):
            (load().cache / shared).mkdir(parents=True, exist_ok=True)
            (cache / shared).symlink_to(load().cache / shared)
        return str(cache)

    with Cluster(folder) as cluster:
        cluster.init()
        processes = {role: cluster.spawn("bot", role, RELAY_CACHE=own_cache(role)) for role in load_bots()}
        processes |= {f"nats-server {number}": server for number, server in cluster.servers.items()}
        arguments = ["--tasks", tasks, "--as-of", "2024-02-01", "--repeats", 1, "--out", folder / "artifact"]
        processes["relay run"] = client = cluster.spawn("run", source, *arguments, RELAY_CACHE=own_cache("client"))
        began, peaks = time.monotonic(), dict.fromkeys(processes, 0.0)
        while client.poll() is None:
            peaks = {name: max(peaks[name], peak(process.pid)) for name, process in processes.items()}
            time.sleep(0.1)
    if client.returncode:
        sys.exit((folder / "relay.log").read_text()[-3000:])
    print(f"{sum(each.stat().st_size for each in source.iterdir()) / 1e6:.0f} MB in {time.monotonic() - began:.0f} s")
    print(*(f"{name}: {megabytes:.0f} MB" for name, megabytes in peaks.items()), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 1000)
