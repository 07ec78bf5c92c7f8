"""Linear support vector machines, as more tables for the mix."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from interests.model.scoring import vectorise
from training.counting.counts import Axes, Counts, Estimator
from training.counting.tally import Sample
from training.fitting.holdout import fold_of, without
from training.fitting.naive_bayes import balanced, centred


class Machine(NamedTuple):
    cost: float
    """Of a mistake: the higher, the closer the fit."""
    idf_power: float
    bayes_power: float


# Clean labels favour the first, and noisy ones the second.
MACHINES = {
    "support vector machine, close": Machine(cost=1, idf_power=0.3, bayes_power=0.5),
    "support vector machine, loose": Machine(cost=0.2, idf_power=0, bayes_power=1),
}


def machine_tables(sample: Sample, held_out: Sample, counts: Counts, axes: Axes) -> dict[str, Estimator]:
    """Each is fitted to the sample: once in whole, and once without each fold of the held-out documents.

    Terms are scaled by how telling Naive Bayes finds them (after Wang and Manning, 2012), in place of most of the IDF.
    """
    rows, bounds = axes.row_of[sample.counts.indices], sample.counts.indptr
    entries, length, _ = vectorise(axes.features.frequencies(sample.counts), rows, bounds, counts.idf)
    vectors = entries._replace(data=entries.data * (rows > 0) / length.repeat(np.diff(bounds))).matrix(axes.shape[0])
    columns = axes.columns(sample.labels)
    folds = np.where(np.isin(sample.keys, held_out.keys), fold_of(sample), -1)
    idf = np.maximum(counts.idf / counts.idf[0], 0.01)

    @functools.lru_cache(maxsize=1)
    def telling(fold: int | None) -> np.ndarray:
        rest = counts if fold is None else without(counts, axes, held_out, fold)
        return np.maximum(balanced(rest, 0.1).max(axis=1), 0) + 0.1

    @functools.lru_cache(maxsize=len(MACHINES))
    def fit_without(machine: Machine, fold: int | None) -> np.ndarray:
        chosen = np.flatnonzero(folds != fold)
        weights = np.zeros(axes.shape, np.float32)
        if len(set(columns[chosen])) < 2:
            return weights
        scale = idf ** (machine.idf_power - 1) * telling(fold) ** machine.bayes_power
        scaled = vectors[chosen] @ sparse.diags_array(scale)
        typical_length = np.sqrt(scaled.power(2).sum() / len(chosen)) or 1
        solver = LinearSVC(C=machine.cost, fit_intercept=False, dual=True, tol=0.05, random_state=0)
        found = solver.fit(scaled / typical_length, columns[chosen]).coef_.T
        weights[:, solver.classes_] = found if found.shape[1] > 1 else np.hstack([-found, found])
        weights *= (scale / typical_length)[:, None]
        return centred(weights)

    def table(machine: Machine, wanted: Counts) -> np.ndarray:
        return fit_without(machine, wanted.fold)[wanted.rows]

    return {name: functools.partial(table, machine) for name, machine in MACHINES.items()}
