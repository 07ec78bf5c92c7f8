"""What every writer under one prefix must agree on, kept in one Redis hash."""

from collections.abc import Mapping
from datetime import timedelta
from importlib.resources import files
from typing import Any

import msgspec

from interests.errors import RetryableError, UserError
from interests.profiles.keys import Keys
from interests.profiles.profile import FORMAT
from streaming.store.category_lists import CategoryLists

_SCRIPT = files(__package__).joinpath("metadata.lua").read_text()


class _Fixed(msgspec.Struct):
    format: int
    half_life_ms: int


class Metadata:
    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys = client, keys
        self._script = client.register_script(_SCRIPT)

    def read(self) -> dict[str, str]:
        return {name.decode(): value.decode() for name, value in self._client.hgetall(self._keys.metadata).items()}

    def put(self, name: str, value: str) -> None:
        self._client.hset(self._keys.metadata, name, value)

    def open(self, half_life_ms: int, copy: Mapping[str, str]) -> None:
        """Refuse another half-life, and restore from an earlier `read` whatever Redis has lost."""
        ours = msgspec.json.encode(_Fixed(FORMAT, half_life_ms)).decode()
        # The settings go last: writers take them as the sign that the metadata is whole.
        for name, value in copy.items():
            if name.startswith(("layout:", "backfill:")) or name in ("cutoff", "oldest"):
                self._client.hsetnx(self._keys.metadata, name, value)
        self._client.hsetnx(self._keys.metadata, "settings", ours)
        self._agree(self.read().get("settings", ours), half_life_ms)
        for name in sorted({"cutoff", "oldest"} & copy.keys()):
            self._bound(name, int(copy[name]))

    def category_lists(self, categories: tuple[str, ...], excluded: frozenset[str]) -> CategoryLists:
        """Every category list that a profile may have, with those that this model will add stored first."""
        stored = [msgspec.json.decode(names) for field, names in self.read().items() if field.startswith("layout:")]
        lists = CategoryLists.for_model(stored, categories, excluded)
        fields = {f"layout:{one}": msgspec.json.encode(names) for one, names in lists.names.items() if names}
        self._client.hset(self._keys.metadata, mapping=fields)
        return lists

    def cutoff_for_stream(self, oldest: int) -> int:
        """The time from which the stream counts. No later backfill will reach into its searches."""
        return self._bound("oldest", oldest)

    def cutoff_for_backfill(self, wanted: int) -> int:
        """The time before which files count: as near to `wanted` as the stream's searches allow."""
        return self._bound("cutoff", wanted)

    def _bound(self, name: str, time: int) -> int:
        if (cutoff := self._script([self._keys.metadata], [name, time])) is None:
            raise RetryableError("Redis has lost its metadata")
        return int(cutoff)

    def _agree(self, settings: str, half_life_ms: int) -> None:
        fixed, where = msgspec.json.decode(settings, type=_Fixed), f"The profiles under {self._keys.prefix!r}"
        if fixed.format != FORMAT:
            raise UserError(f"{where} have format {fixed.format}, from a later release. Upgrade this job.")
        if fixed.half_life_ms != half_life_ms:
            raise UserError(
                f"{where} have a half-life of {timedelta(milliseconds=fixed.half_life_ms)}, and another would mix "
                f"meanings. Pass --half-life {fixed.half_life_ms / 1000:.10g}s, or begin anew under another --prefix."
            )
