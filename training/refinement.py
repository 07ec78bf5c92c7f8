"""A linear support vector machine, as one more table for the mix."""

import functools

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from interests.scoring import vectorise
from training.counts import Counts, Layout, Table
from training.holdout import fold_of, without
from training.naive_bayes import balanced, centred
from training.tally import Sample

IDF_POWER = 0.3


def support_vector_machine(sample: Sample, held_out: Sample, counts: Counts, layout: Layout) -> Table:
    """Fitted to the sample: once in whole, and once without each fold of the held-out documents.

    Terms are scaled by how telling Naive Bayes finds them (after Wang and Manning, 2012), in place of most of the IDF.
    """
    rows, bounds = layout.row_of[sample.counts.indices], sample.counts.indptr
    entries, length, _ = vectorise(layout.features.frequencies(sample.counts), rows, bounds, counts.idf)
    vectors = entries._replace(data=entries.data * (rows > 0) / length.repeat(np.diff(bounds))).matrix(layout.shape[0])
    columns = layout.columns(sample.labels)
    folds = np.where(np.isin(sample.keys, held_out.keys), fold_of(sample), -1)
    less_idf = np.maximum(counts.idf / counts.idf[0], 0.01) ** (IDF_POWER - 1)

    @functools.lru_cache(maxsize=1)
    def fit_without(fold: int | None) -> np.ndarray:
        chosen = np.flatnonzero(folds != fold)
        weights = np.zeros(layout.shape, np.float32)
        if len(set(columns[chosen])) < 2:
            return weights
        rest = counts if fold is None else without(counts, layout, held_out, fold)
        scale = less_idf * np.sqrt(np.maximum(balanced(rest, 0.1).max(axis=1), 0) + 0.1)
        scaled = vectors[chosen] @ sparse.diags_array(scale)
        typical_length = np.sqrt(scaled.power(2).sum() / len(chosen)) or 1
        machine = LinearSVC(fit_intercept=False, dual=True, tol=0.05, random_state=0)
        found = machine.fit(scaled / typical_length, columns[chosen]).coef_.T
        weights[:, machine.classes_] = found if found.shape[1] > 1 else np.hstack([-found, found])
        weights *= (scale / typical_length)[:, None]
        return centred(weights)

    return lambda wanted: fit_without(wanted.fold)[wanted.rows]
