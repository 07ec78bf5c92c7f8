"""Linear support vector machines, as more tables for the mix."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from interests.model.scoring import best, vectorise
from training.counting.counts import Counts, Estimator
from training.fitting.naive_bayes import balanced, centred
from training.fitting.prepared import Prepared

QUICK_WORK = 3e8  # Terms times categories times fits: about 8 s of CPU.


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


def worth_trying(data: Prepared) -> bool:
    """Whether a machine takes only seconds and is likely to gain.

    It gains nothing from a small part of the corpus, nor from a few documents beside long lists.
    """
    documents, listed = data.sample.counts.nnz, data.listed.nnz
    work = (documents + listed) * len(data.axes.categories) * (data.folds.total + 1)
    return work <= QUICK_WORK and data.sample.ceiling > 0.5 and documents > listed / 4


def machines(data: Prepared, thorough: bool) -> dict[str, Estimator]:
    """Each is fitted to the sample and the lists: once in whole, and once without each fold of the held-out documents.

    Terms are scaled by how telling Naive Bayes finds them (after Wang and Manning, 2012), in place of most of the IDF.
    """
    from sklearn.svm import LinearSVC  # Takes a second to import.

    axes, counts, sample = data.axes, data.counts, data.sample
    texts = sparse.vstack([sample.counts, data.listed], format="csr")
    rows, bounds = axes.row_of[texts.indices], texts.indptr
    entries, length, _ = vectorise(axes.features.frequencies(texts), rows, bounds, counts.idf)
    vectors = entries._replace(data=entries.data * (rows > 0) / length.repeat(np.diff(bounds))).matrix(axes.shape[0])
    columns = np.concatenate([axes.columns(sample.labels), data.listed_columns])
    folds = np.concatenate([data.folds.numbers_of(sample), np.full(len(data.listed_columns), -1)])
    idf = np.maximum(counts.idf / counts.idf[0], 0.01)

    @functools.lru_cache(maxsize=1)
    def telling(fold: int | None) -> np.ndarray:
        rest = counts if fold is None else data.folds.without(fold, counts, axes)
        return best(balanced(rest, 0.1))[1] + 0.1

    @functools.lru_cache(maxsize=len(MACHINES))
    def fit_without(machine: Machine, fold: int | None) -> np.ndarray:
        chosen = np.flatnonzero(folds != fold)
        weights = np.zeros(axes.shape, np.float32)
        if len(set(columns[chosen])) < 2:
            return weights
        scale = idf ** (machine.idf_power - 1) * telling(fold) ** machine.bayes_power
        scaled = vectors[chosen]
        scaled.data *= scale[scaled.indices]
        typical_length = np.sqrt(scaled.data @ scaled.data / len(chosen)) or 1
        solver = LinearSVC(C=machine.cost, fit_intercept=False, dual=True, tol=0.3, random_state=0)
        found = solver.fit(scaled / typical_length, columns[chosen]).coef_.T
        weights[:, solver.classes_] = found if found.shape[1] > 1 else np.hstack([-found, found])
        weights *= (scale / typical_length)[:, None]
        return centred(weights)

    def estimate(machine: Machine, wanted: Counts) -> np.ndarray:
        return fit_without(machine, wanted.fold)[wanted.rows]

    chosen = list(MACHINES.items())[: None if thorough else 1]
    return {name: functools.partial(estimate, machine) for name, machine in chosen}
