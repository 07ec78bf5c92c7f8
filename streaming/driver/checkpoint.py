"""The checkpoint: a record outside Redis of what Redis should hold."""

import uuid

import msgspec

from interests.errors import RetryableError, UserError
from interests.files.folder import Folder
from streaming.store.metadata import HISTORY

FORMAT = 1


class Entries(msgspec.Struct):
    format: int = FORMAT
    origin: dict[str, int] = {}
    """For each source, the first offset that profiles were built from."""
    reached: dict[str, int] = {}
    """For each source, the offset before which everything has been in Redis."""
    metadata: dict[str, str] = msgspec.field(name="catalog", default_factory=dict)


class Checkpoint:
    def __init__(self, url: str | None, prefix: str) -> None:
        """With no `url`, it lasts as long as this process."""
        self._folder = Folder(url or f"memory://{uuid.uuid4()}", "checkpoint")
        self._name = f"{prefix.replace(':', '+')}.json"  # HDFS allows no colon.
        self._saved = self._folder.read(self._name)
        where = f"{self._folder.url}/{self._name}"
        try:
            self.entries = Entries() if self._saved is None else msgspec.json.decode(self._saved, type=Entries)
        except msgspec.DecodeError as error:
            raise UserError(f"{where} is damaged ({error}). Delete it: the job resumes from Redis.") from error
        if self.entries.format != FORMAT:
            raise UserError(f"{where} has format {self.entries.format}, from a later release. Upgrade this job.")

    def advance(self, offsets: dict[str, int]) -> None:
        reached = self.entries.reached
        reached |= {source: max(offset, reached.get(source, 0)) for source, offset in offsets.items()}

    def copy_metadata(self, fields: dict[str, str]) -> None:
        """What Redis has lost stays in the copy, unless a rebuild has replaced it."""
        copy = self.entries.metadata
        if fields.get("epoch") != copy.get("epoch"):
            copy = {name: value for name, value in copy.items() if not name.startswith(HISTORY)}
        self.entries.metadata = copy | fields

    def save(self) -> None:
        if (data := msgspec.json.encode(self.entries)) != self._saved:
            try:
                self._folder.replace(self._name, data)
            except UserError as error:
                raise RetryableError(str(error)) from error
            self._saved = data
