"""The arithmetic between term counts and probabilities, shared by serving and by training's held-out rows."""

from typing import NamedTuple

import msgspec
import numpy as np

from interests.model.features import SparseRows

FEW_WEIGHTS = 10_000  # Terms times categories. Up to here, NumPy is done before SciPy has set up a matrix.
SHORT_ROW = 64


class Vectors(NamedTuple):
    """TF-IDF vectors over the rows of a weight table. Row 0 stands for every bucket that training did not see."""

    values: SparseRows
    length: np.ndarray
    """Each vector's Euclidean length, unseen terms and all."""
    known: np.ndarray
    """The share of its squared length that comes from seen terms: how much of the text the model knows."""

    def dot(self, table: np.ndarray) -> np.ndarray:
        if len(self.values.data) * table.shape[1] > FEW_WEIGHTS and len(self.length) > 1:
            return self.values.matrix(len(table)) @ table
        return row_sums(table.take(self.values.indices, axis=0) * self.values.data[:, None], self.values.indptr)


class Calibration(msgspec.Struct, frozen=True):
    """A temperature that depends on the text. The default leaves the scores as they are."""

    length_power: float = 0.0
    """0 lets evidence add up, as Naive Bayes does; 1 scores every text as if it were of the same length."""
    known_gain: float = 0.0
    """How much surer to be of a text whose terms are all known."""
    saturation: float = 0.0
    """Terms are not independent, so a large lead is worth less than it seems."""

    def scale(self, logits: np.ndarray, length: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The factor for each row of `logits`, as a column."""
        scale = np.exp(self.known_gain * (known - 0.5)) / length**self.length_power
        if self.saturation:
            lead = row_maxima(logits) - np.einsum("ij->i", logits) / logits.shape[1]
            scale /= 1 + self.saturation * scale * lead
        return scale[:, None]


def bias_inputs(length: np.ndarray, known: np.ndarray) -> np.ndarray:
    """What the rows of a model's bias multiply: 1, how unknown the text is, and how long.

    Categories differ in these as they do in size: homework is long, and a search of no category is often unknown.
    """
    inputs = np.ones((len(length), 3), np.float32)
    inputs[:, 1] = 1 - known
    inputs[:, 2] = np.log(np.minimum(np.maximum(length / 3, 1 / 3), 2))  # A search's vector is about 3 long.
    return inputs


def vectorise(frequencies: np.ndarray, rows: np.ndarray, bounds: np.ndarray, idf: np.ndarray) -> Vectors:
    """Weigh terms, given as a sparse matrix's three arrays. IDF is taken relative to an unseen term's, the largest."""
    values = frequencies * (idf.take(rows) / idf[0])
    squares = values * values
    total = np.maximum(row_sums(squares, bounds), 1e-12)
    return Vectors(SparseRows(values, rows, bounds), np.sqrt(total), row_sums(squares * (rows > 0), bounds) / total)


def row_sums(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    filled = bounds[1:] > bounds[:-1]
    if filled.all():
        return np.add.reduceat(values, bounds[:-1])
    sums = np.zeros((len(bounds) - 1, *values.shape[1:]), values.dtype)
    sums[filled] = np.add.reduceat(values, bounds[:-1][filled])
    return sums


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - row_maxima(logits)[:, None])
    odds /= np.einsum("ij->i", odds)[:, None]
    return odds


def row_maxima(values: np.ndarray) -> np.ndarray:
    """NumPy is slow along short rows, so those are turned into columns first."""
    return values.T.copy().max(axis=0) if values.shape[1] < SHORT_ROW else best(values)[1]


def best(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best column and its value."""
    columns = values.argmax(axis=1)
    return columns, values[np.arange(len(columns)), columns]
