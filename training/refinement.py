"""A linear support vector machine, as one more table for the mix."""

import functools

import numpy as np
from sklearn.svm import LinearSVC

from interests.scoring import vectorise
from training.counts import Counts, Layout, Table
from training.holdout import fold_of
from training.naive_bayes import centred
from training.tally import Sample

C = 1.0


def support_vector_machine(sample: Sample, held_out: Sample, counts: Counts, layout: Layout) -> Table:
    """Fitted to the sample: once in whole, and once without each fold of the held-out documents."""
    matrix = sample.counts
    rows = layout.row_of[matrix.indices]
    values, length, _ = vectorise(layout.features.frequencies(matrix), rows, matrix.indptr, counts.idf)
    values.data *= (rows > 0) / length.repeat(np.diff(matrix.indptr))
    values.sum_duplicates()
    columns = layout.columns(sample.labels)
    folds = np.where(np.isin(sample.keys, held_out.keys), fold_of(sample), -1)

    @functools.lru_cache(maxsize=1)
    def fit_without(fold: int | None) -> np.ndarray:
        chosen = np.flatnonzero(folds != fold)
        weights = np.zeros(layout.shape, np.float32)
        if len(set(columns[chosen])) < 2:
            return weights
        machine = LinearSVC(C=C, fit_intercept=False, dual=True, tol=0.01, random_state=0)
        found = machine.fit(values[chosen], columns[chosen]).coef_.T
        weights[:, machine.classes_] = found if found.shape[1] > 1 else np.hstack([-found, found])
        return centred(weights)

    return lambda wanted: fit_without(wanted.fold)[wanted.rows]
