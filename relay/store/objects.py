"""Blobs in a JetStream object store, with a folder as a cache."""

import asyncio
import tempfile
from pathlib import Path
from typing import IO

from nats.js.errors import DigestMismatchError, NotFoundError
from nats.js.object_store import ObjectStore

from relay.blobs import Blobs, digest_of, spoiled
from relay.store.connection import Connection

BUCKET = "relay-blobs"


class ObjectBlobs(Blobs):
    def __init__(self, folder: Path, connection: Connection) -> None:
        super().__init__(folder)
        self.connection = connection
        self.bucket = connection.call(self.open())

    async def open(self) -> ObjectStore:
        try:
            return await self.connection.js.object_store(BUCKET)
        except NotFoundError:
            return await self.connection.js.create_object_store(BUCKET)

    def put(self, content: bytes | IO[bytes]) -> str:
        ref = super().put(content)
        self.connection.call(self.upload(digest_of(ref)))
        return ref

    async def upload(self, name: str) -> None:
        # A second put of one name would stall anyone who is reading the first.
        try:
            await self.bucket.get_info(name)
        except NotFoundError:
            with (self.folder / name).open("rb") as file:
                await self.bucket.put(name, file)

    def path(self, ref: str) -> Path:
        if not (self.folder / digest_of(ref)).is_file():
            self.folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.folder) as file:
                self.connection.call(self.download(ref, file))
                file.seek(0)
                if digest_of(super().put(file)) != digest_of(ref):
                    raise spoiled(ref)
        return super().path(ref)

    async def download(self, ref: str, file: IO[bytes]) -> None:
        try:
            info = await self.bucket.get_info(digest_of(ref))
            # The client waits for ever for a lost chunk.
            async with asyncio.timeout(30 + (info.size or 0) / 1e6):
                await self.bucket.get(info.name, writeinto=file)  # type: ignore[arg-type]
        except NotFoundError:
            raise spoiled(ref, "is missing") from None
        except DigestMismatchError:
            raise spoiled(ref) from None
