"""Score each distinct query once. People search for the same things, so scores are kept from chunk to chunk."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from interests.model.linear import Model
from streaming.pipeline.arrays import bounds_of, spans
from streaming.store.category_lists import remainder_of

ABSTAINED = -1
FEW_CATEGORIES = 32
SMALLEST_PROBABILITY = 0.009
"""A model of more than a few categories leaves out smaller ones. So no share in a profile is off by more than this."""
CACHED_QUERIES = 250_000
CACHED_PROBABILITIES = 5_000_000
RARE_SHARE = 0.9
"""Where this much of a large block is new and distinct, queries hardly repeat and are not worth keeping."""
CELLS_AT_ONCE = 500_000


class ScoredQueries(NamedTuple):
    texts: pa.Array
    best: np.ndarray
    """A place in the model's own categories, or ABSTAINED."""
    best_hash: np.ndarray
    """A hash of that category's name."""
    probabilities: csr_array
    """A column for each category of the profiles. A row is empty where the model abstained."""


class ScoreCache:
    def __init__(self, model: Model, min_confidence: float | None, categories: Sequence[str]) -> None:
        self._model, self._min_confidence, self._width = model, min_confidence, len(categories)
        place = {name: column for column, name in enumerate(categories)}
        self._sparse = len(model.categories) > FEW_CATEGORIES
        remainders = [remainder_of(name) if self._sparse else None for name in model.categories]
        parents = sorted({name for name in remainders if name in place})
        self._children = csr_array(np.array(remainders)[:, None] == np.array(parents, object), dtype=np.float32)
        # An excluded category has no column, and no probability either.
        self._columns = np.array([place.get(name, -1) for name in (*model.categories, *parents)], np.int32)
        self._name_hashes = np.array([crc32(name.encode()) for name in model.categories], np.uint32)
        self._rows: dict[str, int] = {}
        self._best, self._bounds = np.empty(CACHED_QUERIES, np.int32), np.zeros(CACHED_QUERIES + 1, np.int32)
        self._indices, self._data = np.empty(CACHED_PROBABILITIES, np.int32), np.empty(CACHED_PROBABILITIES, np.float32)

    def score(self, queries: pa.Array) -> tuple[ScoredQueries, np.ndarray]:
        """The distinct queries, and each query's place among them."""
        encoded = queries.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        rows = np.fromiter(map(self._rows.get, texts, repeat(-1)), np.intp, len(texts))
        known, unknown = np.flatnonzero(rows >= 0), np.flatnonzero(rows < 0)
        starts = self._bounds[rows[known]]
        lengths = self._bounds[rows[known] + 1] - starts
        entries = spans(starts, lengths)
        parts: list[tuple[np.ndarray, ...]] = [
            (self._best[rows[known]], lengths, self._indices[entries], self._data[entries])
        ]
        new, step = (
            list(map(texts.__getitem__, unknown.tolist())),
            min(CELLS_AT_ONCE // len(self._columns), CACHED_QUERIES),
        )
        for start in range(0, len(new), step):
            parts.append(self._score(new[start : start + step]))
            if len(new) < RARE_SHARE * len(queries) or len(new) < step // 10:
                self._remember(new[start : start + step], *parts[-1])
        best, lengths, indices, data = zip(*parts, strict=True)
        matrix = np.concatenate(data, dtype=float), np.concatenate(indices), bounds_of(np.concatenate(lengths))
        order, places, best_of = np.concatenate([known, unknown]), np.empty(len(texts), np.int32), np.concatenate(best)
        places[order] = np.arange(len(texts))
        probabilities = csr_array(matrix, (len(texts), self._width))
        scored = ScoredQueries(encoded.dictionary.take(order), best_of, self._name_hashes[best_of], probabilities)
        return scored, places[encoded.indices.to_numpy()]

    def _score(self, texts: list[str]) -> tuple[np.ndarray, ...]:
        """Each query's best category and number of probabilities kept; then those, as columns and values."""
        probabilities, abstained = self._model.score(texts, self._min_confidence)
        best = probabilities.argmax(axis=1)
        kept = probabilities >= SMALLEST_PROBABILITY if self._sparse else probabilities > 0
        kept[np.arange(len(best)), best] = True
        if self._children.nnz:  # What is left out of a parent's children still counts for the parent.
            remainders = np.where(kept, 0, probabilities) @ self._children
            probabilities = np.hstack([probabilities, remainders])
            kept = np.hstack([kept, remainders >= SMALLEST_PROBABILITY])
        kept[abstained], best[abstained] = False, ABSTAINED
        cells = np.flatnonzero(kept)
        rows = cells // kept.shape[1]
        columns = self._columns[cells - rows * kept.shape[1]]
        return best, np.bincount(rows, minlength=len(texts)), columns, probabilities.ravel()[cells]

    def _remember(
        self, texts: list[str], best: np.ndarray, lengths: np.ndarray, indices: np.ndarray, data: np.ndarray
    ) -> None:
        """A full cache begins again: the common queries are soon back."""
        if len(self._rows) + len(texts) > len(self._best) or self._bounds[len(self._rows)] + len(data) > len(
            self._data
        ):
            self._rows.clear()
        first, end = len(self._rows), len(self._rows) + len(texts)
        used = self._bounds[first]
        self._best[first:end], self._bounds[first + 1 : end + 1] = best, used + lengths.cumsum()
        self._indices[used : used + len(data)], self._data[used : used + len(data)] = indices, data
        self._rows.update(zip(texts, range(first, end), strict=True))
