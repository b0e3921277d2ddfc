"""The blob store: a folder of contents, each named by its SHA-256."""

import hashlib
import io
import os
import tempfile
import time
from collections.abc import Collection
from pathlib import Path
from typing import IO

from relay.chain import sha256
from relay.errors import Corrupt

CHUNK = 1 << 20


def digest_of(ref: str) -> str:
    return ref.rpartition(":")[2]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Spoiled(Corrupt):
    """A blob is missing, or does not match its hash."""

    def __init__(self, message: str, ref: str = "") -> None:
        super().__init__(message)
        self.ref = ref


def spoiled(ref: str, how: str = "does not match its hash") -> Spoiled:
    advice = "Restore it from a backup, or import an export of the run."
    return Spoiled(f"The stored content {digest_of(ref)[:16]} {how}. {advice}", ref)


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def put(self, content: bytes | IO[bytes]) -> str:
        """Store durably, before any event can name it."""
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        self.folder.mkdir(parents=True, exist_ok=True)
        digest = hashlib.sha256()
        handle, partial = tempfile.mkstemp(dir=self.folder, prefix="partial-")
        try:
            with open(handle, "wb") as file:
                while chunk := source.read(CHUNK):
                    digest.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(handle)
            os.replace(partial, self.folder / digest.hexdigest())
        finally:
            Path(partial).unlink(missing_ok=True)
        folder = os.open(self.folder, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
        return f"blob:{digest.hexdigest()}"

    def path(self, ref: str) -> Path:
        """Where the content is. The caller checks what it reads."""
        path = self.folder / digest_of(ref)
        if not path.is_file():
            raise spoiled(ref, "is missing")
        if not os.access(path, os.R_OK):
            raise spoiled(ref, "may not be read by this user")
        return path

    def get(self, ref: str) -> bytes:
        content = self.path(ref).read_bytes()
        if sha256(content) != digest_of(ref):
            raise spoiled(ref)
        return content

    def mend(self, ref: str) -> bool:
        """Whether content that failed its check has been got whole from elsewhere."""
        return False

    def prune(self, keep: Collection[str], age: float, dry_run: bool = False) -> int:
        """Remove all that is not kept and was last put `age` seconds ago or more. Returns the bytes freed."""
        freed = 0
        for path in self.folder.glob("*"):
            if path.name not in keep and path.is_file() and time.time() - (status := path.stat()).st_mtime >= age:
                freed += status.st_size
                if not dry_run:
                    path.unlink()
        return freed
