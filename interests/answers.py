"""The model's answers to recent queries. People search for the same things, and a look-up is far cheaper than a score."""

from collections.abc import Sequence
from itertools import count, repeat

import numpy as np

from interests.model import Model

ABSTAINED = -1
MOST_CHARACTERS = 16_000_000


class Answers:
    """A table with a row for each query. When it is full, it begins again."""

    def __init__(self, model: Model, min_confidence: float | None, categories: Sequence[str], capacity: int) -> None:
        self._model, self._min_confidence, self._capacity = model, min_confidence, capacity
        self._kept = [column for column, name in enumerate(model.categories) if name not in model.excluded]
        self._columns = [categories.index(model.categories[column]) for column in self._kept]
        self._row_of: dict[str, int] = {}
        self._characters = 0
        self.probabilities = np.zeros((0, len(categories)))
        """A column for each of `categories`."""
        self.best = np.zeros(0, np.int32)
        """A place in the model's own categories, or ABSTAINED."""

    def rows(self, queries: list[str]) -> np.ndarray:
        """The rows of distinct queries, good until the next call."""
        rows = np.fromiter(map(self._row_of.get, queries, repeat(-1)), np.intp, len(queries))
        missing = np.flatnonzero(rows < 0)
        if len(self._row_of) + len(missing) > len(self.best) or self._characters > MOST_CHARACTERS:
            self._begin_again(max(self._capacity, len(queries)))
            missing = np.arange(len(queries))
        new = queries if len(missing) == len(queries) else [queries[place] for place in missing.tolist()]
        probabilities, abstained = self._model.score(new, self._min_confidence)
        free = slice(len(self._row_of), len(self._row_of) + len(new))
        self.probabilities[free, self._columns] = probabilities[:, self._kept]
        self.best[free] = np.where(abstained, ABSTAINED, probabilities.argmax(axis=1))
        self._row_of.update(zip(new, count(free.start)))
        self._characters += sum(map(len, new))
        rows[missing] = np.arange(free.start, free.stop)
        return rows

    def _begin_again(self, size: int) -> None:
        self._row_of, self._characters = {}, 0
        if size > len(self.best):
            self.probabilities, self.best = np.zeros((size, self.probabilities.shape[1])), np.zeros(size, np.int32)
