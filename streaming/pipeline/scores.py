"""Score each distinct query once. People search for the same things, so answers are kept from chunk to chunk."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from interests.model.linear import Model

ABSTAINED = -1
MOST_CELLS = 16_000_000  # Queries times categories, for those kept and again for the new.


class ScoreCache:
    """A table with a row for each recent query."""

    def __init__(self, model: Model, min_confidence: float | None, categories: Sequence[str]) -> None:
        self._model, self._min_confidence = model, min_confidence
        self._kept = [column for column, name in enumerate(model.categories) if name not in model.excluded]
        self._columns = [categories.index(model.categories[column]) for column in self._kept]
        self._queries, self._room = pa.array([], pa.string()), MOST_CELLS // len(categories)
        self.probabilities = np.zeros((0, len(categories)))
        """A column for each of `categories`."""
        self.best = np.zeros(0, np.int32)
        """A place in the model's own categories, or ABSTAINED."""

    def has_room_for(self, queries: pa.ChunkedArray) -> bool:
        return len(queries) <= self._room or pc.count_distinct(queries).as_py() <= self._room

    def rows(self, queries: pa.ChunkedArray) -> np.ndarray:
        """Each query's row, good until the next call."""
        # The known queries are hashed again with the new, which pays while they are the fewer.
        few = len(self._queries) <= min(len(queries) // 2, self._room) and self._queries.nbytes <= queries.nbytes
        if not few:  # Forgotten first, or two large tables would be in memory at once.
            self._queries, self.best = self._queries[:0], self.best[:0]
            self.probabilities = self.probabilities[:0].copy()
        known = len(self._queries)
        encoded = pa.concat_arrays([self._queries, *queries.cast(pa.string()).chunks]).dictionary_encode()
        scores, abstained = self._model.score(encoded.dictionary[known:].to_pylist(), self._min_confidence)
        table = np.zeros((len(encoded.dictionary), self.probabilities.shape[1]))
        table[:known], table[known:, self._columns] = self.probabilities, scores[:, self._kept]
        self.best = np.concatenate([self.best, np.where(abstained, ABSTAINED, scores.argmax(axis=1))])
        self._queries, self.probabilities = encoded.dictionary, table
        return encoded.indices.to_numpy()[known:]
