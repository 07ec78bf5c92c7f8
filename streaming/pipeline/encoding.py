"""Profiles to the JSON that is stored. It is joined from ready-made pieces, for many users at once."""

from collections.abc import Sequence
from functools import cache

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from interests.model.categories import parent_of
from interests.profiles.profile import FORMAT
from streaming.pipeline import state
from streaming.pipeline.arrays import Profiles, lengths_of
from streaming.pipeline.settings import ProfileSettings
from streaming.store.category_lists import CategoryLists, remainder_of

SCORE_STEPS = 10_000


class ProfileEncoder:
    def __init__(self, lists: CategoryLists, model: str, settings: ProfileSettings) -> None:
        names, self._list_id = lists.current, lists.current_id
        self._top = _Ranking(names, settings)
        parents = sorted(set(map(parent_of, names)))
        self._parents = _Ranking(parents, settings) if tuple(parents) != names else None
        columns = np.searchsorted(parents, list(map(parent_of, names)))
        self._parent_of = csr_array((np.ones(len(names)), columns, np.arange(len(names) + 1)))
        rest = f',"half_life_ms":{settings.half_life_ms},"model":{_json(model)},"state":"'
        texts = (
            f'{{"v":{FORMAT},"top":[',
            '],"parents":[',
            '],"searches":',
            ',"weight":',
            ',"updated_at":',
            rest,
            '"}',
        )
        self._pieces = list(pa.array([*texts, ""]))

    def encode(self, profiles: Profiles, rows: np.ndarray) -> pa.Array:
        """The values of these rows, each with a new version."""
        if not len(rows):
            return pa.array([], pa.binary())
        top, parents, searches, weight, updated_at, rest, end, separator = self._pieces
        values = pc.binary_join_element_wise(
            *(top, *self._top.pieces(profiles.shares)),
            *((parents, *self._parents.pieces(profiles.shares @ self._parent_of)) if self._parents else ()),
            *(searches, _digits(profiles.searches), weight, _digits(profiles.weight.round(4))),
            *(updated_at, _digits(profiles.updated_at), rest, state.pack(profiles, self._list_id), end, separator),
        ).view(pa.binary())
        return values if len(rows) == len(values) else values.take(rows)


class _Ranking:
    """The entries of a list such as `top`, best first."""

    def __init__(self, names: Sequence[str], settings: ProfileSettings) -> None:
        self._places, self._names = min(settings.top, len(names)), len(names)
        self._least = np.array([1, *[max(round(settings.min_share * SCORE_STEPS), 1)] * (self._places - 1)])[:, None]
        hidden = [name == remainder_of(name) for name in names]
        self._shown = ~np.array(hidden) if any(hidden) else None
        openings = [f'{{"category":{_json(name)},"score":' for name in names]
        self._texts = pa.concat_arrays([_scores(), pa.array([*openings, *(f",{opening}" for opening in openings)])])

    def pieces(self, shares: csr_array) -> list[pa.Array]:
        """Two for each place: up to the score, and from it. Both are empty where the place is."""
        count, lengths = shares.shape[0], lengths_of(shares)
        steps = (shares.data * SCORE_STEPS + 0.5).astype(np.int64).clip(max=SCORE_STEPS)
        if self._shown is not None:
            steps *= self._shown[shares.indices]
        # One sort ranks every row: by row, then by falling score, then by column.
        keys = np.empty(len(steps) + 1, np.int64)
        keys[:-1] = (np.arange(count) << 32).repeat(lengths) | (SCORE_STEPS - steps) << 16 | shares.indices
        keys[:-1].sort()
        places = np.arange(self._places)[:, None]
        ranked = keys[np.minimum(shares.indptr[:-1] + places, len(steps))]
        scores = SCORE_STEPS - (ranked >> 16 & 0xFFFF)
        openings = SCORE_STEPS + 1 + (ranked & 0xFFFF) + self._names * (places > 0)
        shown = (places < lengths) & (scores >= self._least)
        texts = self._texts.take(np.stack([openings * shown, scores * shown], axis=1).ravel())
        return [texts.slice(start, count) for start in range(0, len(texts), count)]


def _digits(numbers: np.ndarray) -> pa.Array:
    return pa.array(numbers).cast(pa.string())


@cache
def _scores() -> pa.Array:
    return pa.array(["", *(f"{steps / SCORE_STEPS}}}" for steps in range(1, SCORE_STEPS + 1))])


def _json(text: str) -> str:
    return msgspec.json.encode(text).decode()
