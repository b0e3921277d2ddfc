"""Keeps one copy of each file that several environments and packages hold, by hard links into a pool.

The pool's names are only hints: a file is linked after its bytes, mode and time were found equal. So nothing that a
build script wrote, and no damage, gets into another environment.
"""

import os
import stat
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from relay.runtime.machine.folders import below, remove

POOL = "files"
SETTLED = 1_600_000_000 * 10**9
"""The time of files that have none of their own. Bytecode holds its source's, so equal sources must have one time."""
COMPILED = SETTLED + 10**9
"""The time of all bytecode that is shared."""
CHUNK, BLOCK = 1 << 16, 4096


def settle(folder: Path, since: int = 0) -> None:
    """Gives one time to the files that were written since then. It is for before anything has noted their times."""
    for parent, name, status in below(folder):
        if stat.S_ISREG(status.st_mode) and status.st_mtime_ns >= since:
            os.utime(name, ns=(status.st_atime_ns, SETTLED), dir_fd=parent)


@contextmanager
def opened(name: str | Path, parent: int | None = None, flags: int = os.O_DIRECTORY) -> Iterator[int]:
    found = os.open(name, flags | os.O_NONBLOCK | os.O_NOFOLLOW * (parent is not None), 0o600, dir_fd=parent)
    try:
        yield found
    finally:
        os.close(found)


def share(folder: Path, cache: Path, spare: Path, trusted: bool) -> None:
    """Replaces a folder, which no job may write to again, by an equal one of links. If that fails, it stays as it is.

    The new one is made at `spare`. Unless the old one is `trusted`, none of its files or folders is kept, since a
    script could have handed a descriptor of one to a job that outlives it.
    """
    remove(spare)
    try:
        (cache / POOL).mkdir(exist_ok=True)
        (spare / "new").mkdir(parents=True)
        with opened(folder) as source, opened(spare / "new") as target, opened(cache / POOL) as pool:
            mirror(source, target, pool, trusted)
        folder.rename(spare / "old")
    except (OSError, RecursionError):
        pass
    else:
        (spare / "new").rename(folder)
    finally:
        remove(spare)


def mirror(source: int, target: int, pool: int, trusted: bool) -> None:
    for entry in list(os.scandir(source)):
        if entry.is_symlink():
            os.symlink(os.readlink(entry.name, dir_fd=source), entry.name, dir_fd=target)
        elif entry.is_file(follow_symlinks=False):
            link(entry.name, source, target, pool, trusted)
        elif entry.is_dir(follow_symlinks=False):
            os.mkdir(entry.name, dir_fd=target)
            with opened(entry.name, source) as inner, opened(entry.name, target) as new:
                mirror(inner, new, pool, trusted)
    status = os.fstat(source)
    os.chmod(target, stat.S_IMODE(status.st_mode) | 0o700)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def link(name: str, source: int, target: int, pool: int, trusted: bool) -> None:
    with opened(name, source, os.O_RDONLY) as file:
        status = os.fstat(file)
        head = os.read(file, min(status.st_size, CHUNK))
        time = COMPILED if name.endswith(".pyc") else status.st_mtime_ns
        key = f"{status.st_size}-{zlib.crc32(head):x}-{status.st_mode:o}-{time}"
        with suppress(OSError):  # there is none yet, or it has all the links that it can have
            os.link(key, name, src_dir_fd=pool, dst_dir_fd=target, follow_symlinks=False)
            with suppress(OSError), opened(name, target, os.O_RDONLY) as known:
                found = os.fstat(known)
                is_alike = (found.st_mode, found.st_size, found.st_mtime_ns) == (status.st_mode, status.st_size, time)
                if is_alike and is_equal(head, file, known, status.st_size):
                    return
            os.unlink(name, dir_fd=target)
            os.unlink(key, dir_fd=pool)
        if trusted and status.st_nlink == 1:
            os.link(name, name, src_dir_fd=source, dst_dir_fd=target)
        else:
            with opened(name, target, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as copy:
                done = 0
                while sent := os.sendfile(copy, file, done, 1 << 30):
                    done += sent
                os.chmod(copy, stat.S_IMODE(status.st_mode))
    os.utime(name, ns=(status.st_atime_ns, time), dir_fd=target)
    with suppress(FileExistsError):
        os.link(name, key, src_dir_fd=target, dst_dir_fd=pool)


def is_equal(head: bytes, file: int, other: int, size: int) -> bool:
    rest = range(len(head), size, CHUNK)
    return head == os.read(other, len(head)) and all(
        os.pread(file, CHUNK, at) == os.pread(other, CHUNK, at) for at in rest
    )


def pooled_bytes(cache: Path) -> int:
    """The size of the pool, read from the names of its files."""
    sizes = (name.partition("-")[0] for name in (os.listdir(cache / POOL) if (cache / POOL).exists() else ()))
    return sum(-(-int(size) // BLOCK) * BLOCK for size in sizes if size.isdecimal())


def sweep(cache: Path, leaving: Mapping[int, int] | None = None) -> int:
    """Removes the files that only the pool holds, and gives their bytes.

    With `leaving`, which is the links that would go by inode, it only counts.
    """
    freed = 0
    for pool, name, status in below(cache / POOL):
        if status.st_nlink - (leaving or {}).get(status.st_ino, 0) == 1:
            with suppress(OSError):
                if leaving is None:
                    os.unlink(name, dir_fd=pool)
                freed += -(-status.st_size // BLOCK) * BLOCK
    return freed
