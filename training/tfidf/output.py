"""One output file from many tasks: each writes a part, and the driver joins them."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

import fsspec

from interests.errors import UserError
from interests.files.folder import make_folder
from interests.files.paths import full_url, reaching

COPY_BYTES = 8 << 20


@dataclass(frozen=True)
class Parts:
    url: str

    @contextmanager
    def writer(self, number: int) -> Iterator[IO[bytes]]:
        """A part appears only when it is whole, so a retried or speculative task does no harm."""
        filesystem, folder = fsspec.url_to_fs(self.url)
        make_folder(filesystem, folder)
        attempt = f"{folder}/{number}-{uuid.uuid4().hex}"
        with filesystem.open(attempt, "wb") as stream:
            yield stream
        filesystem.mv(attempt, f"{folder}/{number}")


class Output:
    """The folder that the user named. Other files in it are left alone."""

    def __init__(self, url: str) -> None:
        with reaching(url):
            self._filesystem, self._folder = fsspec.url_to_fs(url)
            make_folder(self._filesystem, self._folder)
        self.url = full_url(url, self._filesystem, self._folder)

    def write(self, name: str, data: bytes) -> None:
        with reaching(self.url):
            self._filesystem.pipe_file(f"{self._folder}/{name}", data)

    def remove(self, name: str) -> None:
        if self._filesystem.exists(f"{self._folder}/{name}"):
            self._filesystem.rm(f"{self._folder}/{name}", recursive=True)

    @contextmanager
    def joined(self, name: str, count: int) -> Iterator[Parts]:
        """Where `count` tasks write their parts of the file `name`."""
        scratch = f".parts-{uuid.uuid4().hex}"
        try:
            yield Parts(f"{self.url}/{scratch}")
            with reaching(self.url):
                self._join(f"{self._folder}/{scratch}", count, f"{self._folder}/{name}")
        finally:
            self.remove(scratch)

    def _join(self, folder: str, count: int, target: str) -> None:
        filesystem = self._filesystem
        filesystem.invalidate_cache()
        parts = [f"{folder}/{number}" for number in range(count)]
        if not all(map(filesystem.exists, parts)):
            raise UserError(
                "The executors wrote where the driver cannot see. On a cluster, --out must be shared storage."
            )
        with filesystem.open(f"{folder}/whole", "wb") as whole:
            for part in parts:
                with filesystem.open(part, "rb") as stream:
                    shutil.copyfileobj(stream, whole, COPY_BYTES)
                filesystem.rm_file(part)
        filesystem.mv(f"{folder}/whole", target)
