"""The checkpoint: a record outside Redis of what Redis should hold."""

import secrets
from urllib.parse import quote

import fsspec
import msgspec

from interests.errors import UserError

FORMAT = 1


class Entries(msgspec.Struct):
    format: int = FORMAT
    origin: dict[str, int] = {}
    """For each source, the first offset that profiles were built from."""
    reached: dict[str, int] = {}
    """For each source, the offset before which everything has been in Redis."""
    catalog: dict[str, str] = {}


class Ledger:
    def __init__(self, folder: str, prefix: str) -> None:
        self._name = f"{folder.rstrip('/')}/{quote(prefix)}.json"
        self._saved = b""
        try:
            self._files, self._path = fsspec.url_to_fs(self._name, use_listings_cache=False)
            self._files.makedirs(self._path.rpartition("/")[0], exist_ok=True)
            stored = self._files.cat_file(self._path) if self._files.exists(self._path) else b"{}"
            self.entries = msgspec.json.decode(stored, type=Entries)
            if self.entries.format == FORMAT:
                self.save()
        except msgspec.DecodeError as error:
            raise UserError(f"{self._name} is damaged ({error}). Delete it: the job resumes from Redis.") from error
        except Exception as error:  # Each file system's client has errors of its own.
            raise UserError(f"Cannot use the checkpoint {folder}: {error}") from error
        if self.entries.format != FORMAT:
            raise UserError(f"{self._name} has format {self.entries.format}, from a later release. Upgrade this job.")

    def advance(self, offsets: dict[str, int]) -> None:
        reached = self.entries.reached
        reached |= {source: max(offset, reached.get(source, 0)) for source, offset in offsets.items()}

    def save(self) -> None:
        if (data := msgspec.json.encode(self.entries)) != self._saved:
            self._files.makedirs(self._path.rpartition("/")[0], exist_ok=True)
            draft = f"{self._path}.{secrets.token_hex(4)}.tmp"
            self._files.pipe_file(draft, data)
            self._files.mv(draft, self._path)
            self._saved = data
