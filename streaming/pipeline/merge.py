"""Add searches to profiles: each once, and to the same result in any order."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streaming.pipeline.state import ERASURE, LastOffsets, Profiles, spans


class Searches(NamedTuple):
    """Ordered by `row`. Together with what the last offsets cover, they are a prefix of each source."""

    row: np.ndarray
    """Whose profile."""
    query: np.ndarray
    """Which row of probabilities."""
    time: np.ndarray
    source: np.ndarray
    """Which of the source ids."""
    offset: np.ndarray

    def of(self, rows: np.ndarray) -> "Searches":
        """Those of these rows, which are numbered anew from 0."""
        starts = self.row.searchsorted(rows)
        counts = self.row.searchsorted(rows, "right") - starts
        chosen = spans(starts, counts)
        return Searches(np.arange(len(rows)).repeat(counts), *(column[chosen] for column in self[1:]))


def merge(
    old: Profiles, searches: Searches, probabilities: np.ndarray, sources: np.ndarray, half_life_ms: int
) -> tuple[Profiles, np.ndarray]:
    """The new profiles, and how many searches each gained. `sources` is sorted."""
    count, last_offsets = len(old.searches), old.last_offsets
    column = np.searchsorted(sources, last_offsets.source).clip(max=len(sources) - 1)
    ours = sources[column] == last_offsets.source
    highest = np.full((count, len(sources)), -1)
    highest[last_offsets.row[ours], column[ours]] = last_offsets.offset[ours]

    cell = searches.row * len(sources) + searches.source
    fresh = (searches.offset > highest.ravel()[cell]) & (searches.time > erasure_times(old)[searches.row])
    row, query, time, cell, offset = (
        array[fresh] for array in (searches.row, searches.query, searches.time, cell, searches.offset)
    )

    updated_at = old.updated_at.copy()
    np.maximum.at(updated_at, row, time)
    gained = np.bincount(row, minlength=count)
    decayed = np.exp2((time - updated_at[row]) / half_life_ms)
    weights = csr_array((decayed, query, np.concatenate([[0], gained.cumsum()])), (count, len(probabilities)))
    mass = weights @ probabilities
    mass += old.mass * np.exp2((old.updated_at - updated_at) / half_life_ms)[:, None]

    np.maximum.at(highest.ravel(), cell, offset)
    raised_row, raised_column = np.nonzero(highest >= 0)
    raised = LastOffsets(raised_row, sources[raised_column], highest[raised_row, raised_column])
    joined = LastOffsets(*(np.concatenate([kept[~ours], new]) for kept, new in zip(last_offsets, raised, strict=True)))
    by_row = np.argsort(joined.row, kind="stable")
    last_offsets = LastOffsets(*(array[by_row] for array in joined))
    return old._replace(
        searches=old.searches + gained, updated_at=updated_at, mass=mass, last_offsets=last_offsets
    ), gained


def erasure_times(profiles: Profiles) -> np.ndarray:
    """When each user was last erased; -1 for never."""
    times = np.full(len(profiles.searches), -1)
    erasures = profiles.last_offsets.source == ERASURE
    times[profiles.last_offsets.row[erasures]] = profiles.last_offsets.offset[erasures]
    return times
