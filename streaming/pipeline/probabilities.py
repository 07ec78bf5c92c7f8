"""Scored queries' probabilities, a row for each: whole for a model of few categories, and else only the large ones."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from streaming.store.category_lists import remainder_of

FEW_CATEGORIES = 32
SMALLEST_PROBABILITY = 0.009
"""A model of more than a few categories leaves out smaller ones. So no share in a profile is off by more than this."""
RESERVED_BYTES = 24 << 20  # For each array. Only the pages in use take memory.
ROWS_AT_ONCE = 100_000  # Bounds the memory for one user with very many searches.


class GrowingArray:
    """An array to append to."""

    def __init__(self, kind: type[np.number]) -> None:
        self.size, self._room = 0, np.empty(RESERVED_BYTES, np.uint8).view(kind)

    @property
    def values(self) -> np.ndarray:
        # SciPy would copy a plain slice, to free the rest of the array.
        return np.frombuffer(self._room.data[: self.size], self._room.dtype)

    def extend(self, values: np.ndarray) -> None:
        end = self.size + len(values)
        if end > len(self._room):
            self._room = np.concatenate([self.values, np.empty(end, self._room.dtype)])
        self._room[self.size : end], self.size = values, end


class DenseTable:
    def __init__(self, of_model: Sequence[str], of_profiles: Sequence[str]) -> None:
        """Rows come in with the model's categories as columns, and sums go out with the profiles'."""
        self._data, self._row_size, self._width = GrowingArray(np.float32), len(of_model), len(of_profiles)
        # An excluded category has no column, and no probability either.
        self._columns = np.array([column for column, name in enumerate(of_profiles) if name in of_model], np.int32)
        self._places = np.array([of_model.index(name) for name in of_profiles if name in of_model], np.intp)

    @property
    def nbytes(self) -> int:
        return self._data.values.nbytes

    def extend(self, probabilities: np.ndarray) -> None:
        self._data.extend(probabilities.ravel())

    def weighted_sums(self, weights: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> csr_array:
        """For each span between `bounds`, the sum of those rows times their weights, with sorted indices."""
        count, table = len(bounds) - 1, self._data.values.reshape(-1, self._row_size)
        sums = np.zeros((count, self._row_size))
        for start in range(0, len(rows), ROWS_AT_ONCE):
            some = weights[start : start + ROWS_AT_ONCE]
            spans = np.arange(len(some), dtype=np.int32), (bounds - start).clip(0, len(some))
            sums += csr_array((some, *spans), (count, len(some))) @ table.take(rows[start : start + len(some)], axis=0)
        entries = sums.take(self._places, axis=1).ravel(), np.tile(self._columns, count)
        matrix = csr_array((*entries, np.arange(count + 1, dtype=np.int32) * len(self._columns)), (count, self._width))
        matrix.eliminate_zeros()
        return matrix


class SparseTable:
    """As `DenseTable`."""

    def __init__(self, of_model: Sequence[str], of_profiles: Sequence[str]) -> None:
        place, remainders = {name: column for column, name in enumerate(of_profiles)}, list(map(remainder_of, of_model))
        parents = sorted({name for name in remainders if name in place})
        self._children = csr_array(np.array(remainders)[:, None] == np.array(parents, object), dtype=np.float32)
        self._columns, self._width = np.array([place.get(name, -1) for name in (*of_model, *parents)]), len(of_profiles)
        self._data, self._indices = GrowingArray(np.float64), GrowingArray(np.int32)
        self._bounds = GrowingArray(np.int32)
        self._bounds.extend(np.zeros(1))

    @property
    def nbytes(self) -> int:
        return self._data.values.nbytes + self._indices.values.nbytes

    def extend(self, probabilities: np.ndarray) -> None:
        kept = probabilities >= SMALLEST_PROBABILITY
        kept[np.arange(len(kept)), probabilities.argmax(axis=1)] = True
        if self._children.nnz:  # What is left out of a parent's children still counts for the parent.
            remainders = np.where(kept, 0, probabilities) @ self._children
            probabilities = np.hstack([probabilities, remainders])
            kept = np.hstack([kept, remainders >= SMALLEST_PROBABILITY])
        cells = np.flatnonzero(kept)
        rows = cells // kept.shape[1]
        self._bounds.extend(self._data.size + np.bincount(rows, minlength=len(kept)).cumsum())
        self._indices.extend(self._columns[cells - rows * kept.shape[1]])
        self._data.extend(probabilities.ravel()[cells])

    def weighted_sums(self, weights: np.ndarray, rows: np.ndarray, bounds: np.ndarray) -> csr_array:
        count = self._bounds.size - 1
        table = csr_array((self._data.values, self._indices.values, self._bounds.values), (count, self._width))
        sums = csr_array((weights, rows, bounds), (len(bounds) - 1, count)) @ table
        sums.sort_indices()
        return sums


Table = DenseTable | SparseTable


def empty_table(of_model: Sequence[str], of_profiles: Sequence[str]) -> Table:
    return (DenseTable if len(of_model) <= FEW_CATEGORIES else SparseTable)(of_model, of_profiles)
