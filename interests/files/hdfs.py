"""HDFS through hdfs-native, which needs no Java or libhdfs, made to behave as fsspec's other file systems do."""

import io
from typing import Any

from hdfs_native import FileReader
from hdfs_native.fsspec import HdfsFileSystem

_NEVER_FREED: list["FileSystem"] = []
"""In a forked child fsspec drops its clients, and freeing one waits for ever for threads that the child lacks."""


class _Reader(FileReader):
    """With the two things that Python's buffered readers need of a raw stream."""

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        super().seek(offset, whence)
        return self.tell()


class FileSystem(HdfsFileSystem):
    def __init__(self, *arguments: Any, use_listings_cache: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)  # It caches no listings, and takes any option for a Hadoop setting.
        _NEVER_FREED.append(self)

    def mv(self, path1: str, path2: str, **options: Any) -> None:
        super().mv(path1, path2, overwrite=True)

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **options: Any) -> Any:  # type: ignore[override]
        stream = super()._open(path, mode)
        return io.BufferedReader(_Reader(stream.inner), block_size or 1 << 20) if mode == "rb" else stream
