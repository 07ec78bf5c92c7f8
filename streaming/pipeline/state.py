"""Stored profiles to arrays and back.

A profile's `state` is base64 of little-endian fields:

    list_id   4 bytes         the id of its list of categories
    mass     4 bytes each    float32: each category's decayed sum of probabilities at `updated_at`
    padding  0, 4 or 8 bytes  zeros, to make the whole a multiple of 3 bytes: many states encode in one call
    last_offsets    12 bytes each   a 6-byte source and the 6-byte highest offset counted from it; source 0 is an
                             erasure, and its offset the erasure's time
    version    4 bytes         differs after every write, so the value's last bytes serve compare-and-set
"""

import base64
from collections.abc import Sequence
from functools import cache, lru_cache
from hashlib import blake2b
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from interests.errors import RetryableError, UserError
from interests.profiles.profile import FORMAT
from streaming.store.category_lists import CategoryLists

ERASURE = 0
OFFSET_WORDS = 3
SCORE_STEPS = 10_000


class LastOffsets(NamedTuple):
    """Ordered by row."""

    row: np.ndarray
    source: np.ndarray
    offset: np.ndarray


class Profiles(NamedTuple):
    """A row a user; one with no stored value is all zeros."""

    searches: np.ndarray
    updated_at: np.ndarray
    list_id: np.ndarray
    version: np.ndarray
    mass: np.ndarray
    """A column for each of `Codec.categories`."""
    last_offsets: LastOffsets


class _Stored(msgspec.Struct, gc=False):
    v: int
    searches: int
    updated_at: int
    state: bytes


_decode = msgspec.json.Decoder(_Stored).decode


def source_id(source: str) -> int:
    return int.from_bytes(blake2b(source.encode(), digest_size=6).digest()) | 1  # Never ERASURE.


class Codec:
    def __init__(self, lists: CategoryLists, half_life_ms: int, model: str, top: int, min_share: float) -> None:
        self.categories = sorted({name for names in lists.names.values() for name in names})
        self._lists = lists
        self._columns = {list_id: self._columns_of(names) for list_id, names in lists.names.items()}
        self._top, self._min_share = min(top, len(self.categories)), min_share
        self._constant = f',"half_life_ms":{half_life_ms},"model":{_json(model)},"state":"'
        openings = [f'{{"category":{_json(name)},"score":' for name in self.categories]
        self._first_opening = pa.array([f'{{"v":{FORMAT},"top":[{opening}' for opening in [*openings, ""]])
        self._next_opening = pa.array([*(f",{opening}" for opening in openings), ""])
        kept = {name for list_id in lists.successor.values() for name in lists.names[list_id]}
        self._excluded = self._columns_of([name for name in self.categories if name not in kept])

    def _columns_of(self, names: Sequence[str]) -> np.ndarray:
        place = {name: column for column, name in enumerate(self.categories)}
        return np.array([place[name] for name in names], np.intp)

    def decode(self, values: Sequence[bytes | None]) -> Profiles:
        count = len(values)
        rows = np.flatnonzero(np.fromiter(map(bool, values), bool, count))
        try:
            stored = list(map(_decode, filter(None, values)))
        except msgspec.DecodeError as error:
            raise UserError(
                f"A user key under this prefix holds no profile ({error}). Use another --prefix."
            ) from error
        if any(profile.v != FORMAT for profile in stored):
            raise UserError("A profile under this prefix was written by a later release. Upgrade this job.")
        searches, updated_at, list_id, version = np.zeros((4, count), np.int64)
        searches[rows] = [profile.searches for profile in stored]
        updated_at[rows] = [profile.updated_at for profile in stored]

        states = [profile.state for profile in stored]
        words = np.frombuffer(b"".join(states), "<u4")
        sizes = np.fromiter(map(len, states), np.int64, len(states)) // 4
        ends = np.cumsum(sizes)
        starts = ends - sizes
        list_id[rows], version[rows] = words[starts], words[ends - 1]
        mass = np.zeros((count, len(self.categories)))
        first_offset = starts + 1
        for one in np.unique(list_id[rows]).tolist():
            if one not in self._columns:
                raise RetryableError("a profile's categories are not in the metadata")
            alike, columns = np.flatnonzero(list_id[rows] == one), self._columns[one]
            mass[rows[alike, None], columns] = words.view("<f4")[starts[alike, None] + 1 + np.arange(len(columns))]
            first_offset[alike] += _padded(len(columns))

        offset_counts = (ends - 1 - first_offset) // OFFSET_WORDS
        packed = words[_offset_words(first_offset, offset_counts)].view(np.uint8).reshape(-1, 2, 6)
        wide = np.zeros((len(packed), 2, 8), np.uint8)
        wide[:, :, :6] = packed
        source, offset = wide.view("<i8").reshape(-1, 2).T
        return Profiles(
            searches, updated_at, list_id, version, mass, LastOffsets(rows.repeat(offset_counts), source, offset)
        )

    def encode(self, profiles: Profiles, rows: np.ndarray) -> list[bytes]:
        """The next stored values of these rows: each in its list_id's successor, with a new version."""
        if not len(rows):
            return []
        groups = [
            (self._lists.successor[one], np.flatnonzero(profiles.list_id == one))
            for one in np.unique(profiles.list_id).tolist()
        ]
        mass = profiles.mass.copy()
        mass[:, self._excluded] = 0
        weight = np.einsum("ij->i", mass)
        parts = [
            *self._top_parts(mass, weight),
            '],"searches":',
            _digits(profiles.searches),
            ',"weight":',
            _digits(weight.round(4)),
            ',"updated_at":',
            _digits(profiles.updated_at),
            self._constant,
            self._states(profiles, groups),
            '"}',
        ]
        pieces = [_scalar(part) if isinstance(part, str) else part for part in (*parts, "")]
        return pc.binary_join_element_wise(*pieces).view(pa.binary()).take(rows).to_pylist()

    def _top_parts(self, mass: np.ndarray, weight: np.ndarray) -> list[pa.Array]:
        """Pieces of JSON, looked up rather than formatted; a place left empty is the empty string. Uses up `mass`."""
        rows, weight = np.arange(len(mass)), np.maximum(weight, 1e-300)
        parts = []
        for place in range(self._top):
            best = mass.argmax(axis=1)
            share = mass[rows, best] / weight
            mass[rows, best] = 0
            steps = np.rint(share * SCORE_STEPS).astype(np.intp)
            shown = (steps > 0) & (share >= (self._min_share if place else 0))
            openings = self._next_opening if place else self._first_opening
            parts += [openings.take(np.where(shown, best, len(self.categories))), _scores().take(steps * shown)]
        return parts

    def _states(self, profiles: Profiles, groups: list[tuple[int, np.ndarray]]) -> pa.Array:
        count, last_offsets = len(profiles.version), profiles.last_offsets
        widths = np.zeros(count, np.int64)
        for list_id, rows in groups:
            widths[rows] = _padded(len(self._columns[list_id]))
        offset_counts = np.bincount(last_offsets.row, minlength=count)
        bounds = np.concatenate([[0], np.cumsum(2 + widths + OFFSET_WORDS * offset_counts)])
        starts = bounds[:-1]
        words = np.zeros(bounds[-1], "<u4")
        for list_id, rows in groups:
            columns = self._columns[list_id]
            words[starts[rows]] = list_id
            words.view("<f4")[starts[rows, None] + 1 + np.arange(len(columns))] = profiles.mass[rows][:, columns]
        wide = (
            np.stack([last_offsets.source, last_offsets.offset], axis=1).astype("<i8").view(np.uint8).reshape(-1, 2, 8)
        )
        words[_offset_words(starts + 1 + widths, offset_counts)] = wide[:, :, :6].reshape(-1, 12).view("<u4")
        words[bounds[1:] - 1] = profiles.version + 1
        characters = (bounds * 16 // 3).astype(np.int32)
        return pa.StringArray.from_buffers(count, pa.py_buffer(characters), pa.py_buffer(base64.b64encode(words.data)))


def spans(starts: np.ndarray, lengths: np.ndarray, step: int = 1) -> np.ndarray:
    """`start, start + step, …`, `length` numbers for each pair, end to end."""
    before = np.cumsum(lengths) - lengths
    return np.repeat(starts - step * before, lengths) + step * np.arange(lengths.sum())


def _offset_words(first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return spans(first, counts, OFFSET_WORDS)[:, None] + np.arange(OFFSET_WORDS)


def _padded(categories: int) -> int:
    return categories + -(categories + 2) % 3


def _digits(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


_scalar = lru_cache(maxsize=32)(pa.scalar)


@cache
def _scores() -> pa.Array:
    return pa.array(["", *(f"{steps / SCORE_STEPS}}}" for steps in range(1, SCORE_STEPS + 1))])


def _json(text: str) -> str:
    return msgspec.json.encode(text).decode()
