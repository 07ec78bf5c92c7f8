"""Stored values to profiles, whatever format and category list each was written with."""

from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from scipy.sparse import csr_array

from streaming.pipeline import state
from streaming.pipeline.arrays import LastSearches, Profiles, bounds_of
from streaming.store.category_lists import CategoryLists

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**48)]


class _Stored(msgspec.Struct, gc=False):
    v: Literal[1]
    searches: _Count
    weight: float
    updated_at: _Count
    state: bytes


class Decoded(NamedTuple):
    profiles: Profiles
    foreign: np.ndarray
    """The rows whose value is no profile of ours. They read as empty, and must not be written."""
    outdated: np.ndarray
    """The rows that held a category which is now excluded."""


_decode = msgspec.json.Decoder(_Stored).decode
_state_of = attrgetter("state")


class ProfileDecoder:
    def __init__(self, lists: CategoryLists) -> None:
        self._lists, self._ids = lists, np.array(sorted(lists.names))
        column = {name: place for place, name in enumerate(lists.current)}
        # For each list, the current column of each place. -1 is an excluded category, or the last place, past the end.
        self._columns = np.full((len(self._ids), max(map(len, lists.names.values())) + 1), -1, np.int32)
        for columns, list_id in zip(self._columns, self._ids.tolist(), strict=True):
            columns[: len(lists.names[list_id])] = [column.get(name, -1) for name in lists.names[list_id]]

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        count, width = len(values), len(self._lists.current)
        searches, updated_at, received = np.zeros((3, count), np.int64)
        weight, none = np.zeros(count), np.zeros(0, np.intp)
        if values.count(None) == count:
            nobody = Profiles(
                searches, updated_at, weight, received, csr_array((count, width)), LastSearches(*[none] * 5)
            )
            return Decoded(nobody, none, none)

        present = np.flatnonzero([value is not None for value in values])
        stored, ours = self._parsed([value for value in values if value is not None])
        rows, states = present[ours], state.unpack(list(map(_state_of, stored)), present[ours])
        searches[rows] = [profile.searches for profile in stored]
        updated_at[rows] = [profile.updated_at for profile in stored]
        weight[rows], received[rows] = [profile.weight for profile in stored], states.received

        which = np.zeros(count, np.intp)
        which[rows] = self._ids.searchsorted(states.list_id) * self._columns.shape[1]
        columns = self._columns.ravel()[which[states.rows] + states.places.clip(max=self._columns.shape[1] - 1)]
        owners, shares, outdated = states.rows, states.shares, none
        if (gone := columns < 0).any():  # An excluded category takes its part of the weight along.
            left = (1 - np.bincount(owners[gone], shares[gone], count)).clip(min=0)
            outdated, owners, columns, weight = np.unique(owners[gone]), owners[~gone], columns[~gone], weight * left
            shares = (shares[~gone] / np.maximum(left[owners], 1e-9)).clip(max=1)
        matrix = csr_array((shares, columns, bounds_of(np.bincount(owners, minlength=count))), (count, width))
        return Decoded(Profiles(searches, updated_at, weight, received, matrix, states.last), present[~ours], outdated)

    def _parsed(self, values: list[bytes]) -> tuple[list[_Stored], np.ndarray]:
        """The values that are ours, each with a state of today's format, and which those are."""
        stored: list[_Stored] = []
        remaining = iter(values)
        while len(stored) < len(values):
            try:
                stored.extend(map(_decode, remaining))  # Keeps what it has when one value raises.
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                stored.append(_Stored(1, 1, 0, 0, b""))
        ids = state.list_ids(list(map(_state_of, stored)))
        ours = (self._ids[self._ids.searchsorted(ids) % len(self._ids)] == ids) & (ids > 0)
        for place in np.flatnonzero(~ours).tolist():
            ours[place] = self._upgrade(stored[place])
        return stored if ours.all() else [stored[place] for place in np.flatnonzero(ours).tolist()], ours

    def _upgrade(self, profile: _Stored) -> bool:
        if not profile.searches:
            profile.state = state.of_tombstone(profile.updated_at)
            return True
        with suppress(KeyError, ValueError):
            list_id = self._lists.format_1[int.from_bytes(profile.state[:4], "little")]
            size = len(self._lists.names[list_id])
            profile.state = state.from_format_1(profile.state, list_id, size, profile.updated_at)
            return True
        return False
