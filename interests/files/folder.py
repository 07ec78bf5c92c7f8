"""Whole files in a folder that other processes change too: local, HDFS or S3, through fsspec."""

import contextlib
import re
import secrets
from collections.abc import Iterator

import fsspec

from interests.errors import UserError
from interests.urls import without_password


class Folder:
    """`role` names the folder in messages. Any failure is a UserError."""

    def __init__(self, url: str, role: str) -> None:
        self.url, self._role = without_password(url), role
        with self._access():
            # Other processes change the folder, so a cached listing would be stale.
            self._files, self._root = fsspec.url_to_fs(re.sub("^s3a:", "s3:", url), use_listings_cache=False)

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""
        with self._access(), contextlib.suppress(FileNotFoundError):
            return self._files.cat_file(f"{self._root}/{name}")
        return None

    def names(self, subfolder: str) -> list[str]:
        with self._access(), contextlib.suppress(FileNotFoundError):
            paths = self._files.ls(f"{self._root}/{subfolder}", detail=False)
            return [path.rstrip("/").rpartition("/")[2] for path in paths]
        return []

    def write(self, name: str, data: bytes) -> None:
        path = f"{self._root}/{name}"
        with self._access():
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(path, data)

    def replace(self, name: str, data: bytes) -> None:
        """A reader never sees part of the bytes: a move is a rename on disk and on HDFS, and one copy on S3."""
        draft = f"{name}.{secrets.token_hex(4)}.tmp"
        self.write(draft, data)
        with self._access():
            self._files.mv(f"{self._root}/{draft}", f"{self._root}/{name}")

    @contextlib.contextmanager
    def _access(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Each file system's client has errors of its own, with no common base.
            raise UserError(f"Cannot use the {self._role} {self.url}: {without_password(str(error))}") from error
