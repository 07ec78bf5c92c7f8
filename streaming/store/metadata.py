"""What every writer under one prefix must agree on, kept in one Redis hash.

settings          the format number and the half-life
categories:ID     a category list; `layout:ID` in format 1
cutoff, strays    see cutoff.py. Format 1 has `oldest`, the time of the oldest streamed search
backfill:ID       the files of one backfill, and `done:backfill:ID` once it has ended
rebuild           the id of a rebuild that has not ended, and `replacing` once one has begun to replace profiles
epoch             the id of the last rebuild that began to replace profiles
origin:SOURCE     the first offset that this rebuild could read
"""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import msgspec

from interests.errors import UserError
from interests.profiles.keys import Keys
from interests.profiles.profile import DEFAULT_HALF_LIFE_MS
from streaming.store.category_lists import CategoryLists

FORMAT = 2
LISTS = ("categories:", "layout:")
HISTORY = ("cutoff", "strays", "oldest", "backfill:", "done:", "origin:", "epoch")
"""The fields that say which searches the profiles hold. A rebuild replaces them all."""


class _Settings(msgspec.Struct):
    format: int
    half_life_ms: int


class Metadata:
    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys = client, keys

    def read(self) -> dict[str, str]:
        return {name.decode(): value.decode() for name, value in self._client.hgetall(self._keys.metadata).items()}

    def put(self, name: str, value: str) -> None:
        self._client.hset(self._keys.metadata, name, value)

    def replace(self, fields: Mapping[str, str], removed: Sequence[str]) -> None:
        """In one step."""
        pipeline = self._client.pipeline(transaction=True)
        pipeline.hdel(self._keys.metadata, "", *removed).hset(self._keys.metadata, mapping=fields).execute()

    def open(self, half_life_ms: int, copy: Mapping[str, str]) -> int:
        """Restore what Redis has lost from an earlier `read`. Returns the half-life; only a new prefix takes ours."""
        fields = self.read()
        same_epoch = int(copy.get("epoch", 0)) >= int(fields.get("epoch", 0))
        lost = {
            name: copy[name] for name in copy.keys() - fields.keys() if name.startswith(LISTS + HISTORY * same_epoch)
        }
        if same_epoch and int(copy.get("cutoff", 0)) > int(fields.get("cutoff", 0)):
            lost |= {name: copy[name] for name in {"cutoff", "strays"} & copy.keys()}
        # Whoever finds no `done:` runs that backfill again, which restores what Redis lost of it.
        if lost := {name: value for name, value in lost.items() if not name.startswith("done:")}:
            self._client.hset(self._keys.metadata, mapping=lost)
        # The settings go last: writers take them as the sign that the metadata is whole.
        self._client.hsetnx(self._keys.metadata, "settings", settings_field(half_life_ms))
        stored = self._settings() or _Settings(FORMAT, half_life_ms)
        if stored.format < FORMAT:  # A job of an earlier release now stops, instead of misreading the new states.
            self.put("settings", settings_field(stored.half_life_ms))
        return stored.half_life_ms

    def check_half_life(self, half_life_ms: int) -> None:
        if (stored := self._settings()) and stored.half_life_ms != half_life_ms:
            raise UserError(
                f"The profiles under {self._keys.prefix!r} have a half-life of "
                f"{timedelta(milliseconds=stored.half_life_ms)}, and another would mix meanings. Pass --half-life "
                f"{stored.half_life_ms / 1000:.10g}s, or change it with `interests rebuild`."
            )

    def half_life_ms(self) -> int:
        return stored.half_life_ms if (stored := self._settings()) else DEFAULT_HALF_LIFE_MS

    def stored_lists(self, categories: Sequence[str] = (), excluded: frozenset[str] = frozenset()) -> CategoryLists:
        stored = [msgspec.json.decode(names) for field, names in self.read().items() if field.startswith(LISTS)]
        return CategoryLists.of(stored, categories, excluded)

    def category_lists(self, categories: Sequence[str], excluded: frozenset[str]) -> CategoryLists:
        """Every list that a profile may have. The one that this model will write is stored first."""
        lists = self.stored_lists(categories, excluded)
        self.put(f"categories:{lists.current_id}", msgspec.json.encode(lists.current).decode())
        return lists

    def _settings(self) -> _Settings | None:
        value = self._client.hget(self._keys.metadata, "settings")
        if (stored := value and msgspec.json.decode(value, type=_Settings)) and stored.format > FORMAT:
            raise UserError(
                f"The profiles under {self._keys.prefix!r} have format {stored.format}, from a later release. "
                "Upgrade this job."
            )
        return stored


def settings_field(half_life_ms: int) -> str:
    return msgspec.json.encode(_Settings(FORMAT, half_life_ms)).decode()
