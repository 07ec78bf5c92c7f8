"""Learn from unlabelled text by expectation-maximisation (Nigam et al., 2000).

Each round the model labels the texts, and counts which terms go with which category. Text of no category is the danger:
labelled all the same, it is soon some category's own. So the share of texts that belong to any category is estimated
first. Only that share may teach, and the rest count against the terms they hold.
"""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
import numpy as np
import polars as pl
from scipy import sparse

from interests.model.features import Features
from interests.model.linear import Model
from interests.model.scoring import Calibration, best, softmax
from training.counting.counts import Axes, Counts
from training.counting.tally import Counted, Tally, empty_tally, tally_counted
from training.fitting.naive_bayes import centred

ROUNDS = 10
PARTIAL_ROUNDS = 4  # When many texts are of no category, later rounds add nothing.
SAMPLE_ROWS = 30_000
ALL_IN_SCOPE = 0.75
TEACHING = 0.8  # Of the texts that seem to have a category. With all of them, titles of other subjects crept in.
SMOOTHING = 1.5
LABELLED_WEIGHT = 2.0
SPREAD = 3.0  # The standard deviation of a teacher's logits: soft enough for a wrong label to be revised.
PARTIAL_WEIGHT = 3.0  # Of what a teacher adds to the seed in those rounds.
# Where no documents can weigh them. Chosen on labelled searches, with lists of 20 to 500 keywords a category.
SEED_WEIGHT, UNTUNED_WEIGHT = 0.9, 1.5

Texts = Callable[[Callable[[Iterable[Counted]], Any]], Any]
"""The counted unlabelled texts. Calling it runs a function on each worker's batches, and adds up the results."""

log = logging.getLogger(__name__)


def tally_unlabelled(texts: Texts, features: Features) -> Tally:
    return texts(functools.partial(_tally_batches, features=features))


def local(sample: sparse.csr_array) -> Texts:
    """Term counts that are in this process."""
    return lambda task: task([Counted(sample, np.zeros(0), pl.Series())])


def scope(seed: Model, sample: sparse.csr_array, held_out: np.ndarray | None) -> float:
    """The share of the sample that may teach: about the share that belongs to some category.

    Half of the `held_out` labelled rows pass their own median confidence, so twice the share of the sample that passes
    it are like them. Keyword lists have no such rows: there it is the share that the model answers, and some more.
    """
    confidence = _confidence(seed, sample)
    if held_out is None:
        answered = float(np.mean(confidence >= seed.min_confidence))
        # How far to reach past the answered share, fitted to labelled searches: lists that answer 5% stay as precise at
        # twice that, and those that answer 40% do not.
        return answered * (1 + 1.5 * (1 - answered) ** 6)
    share = 2 * float(np.mean(confidence >= np.median(best(held_out)[1])))
    return 1.0 if share >= ALL_IN_SCOPE else TEACHING * share


def self_train(
    texts: Texts, sample: sparse.csr_array, seed: Model, share: float, counts: Counts, axes: Axes
) -> np.ndarray:
    """The weights that the texts add to `seed`, which was fitted to `counts`."""
    rounds = ROUNDS if share == 1 else PARTIAL_ROUNDS
    teacher = _spread(seed, sample) if share == 1 else seed
    for number in range(1, rounds + 1):
        if counts.fold is None:
            log.info("Self-training, round %d of %d", number, rounds)
        bar = 0.0 if share == 1 else _least_confidence(teacher, sample, share)
        sums = texts(functools.partial(_expect, teacher=teacher, axes=axes, bar=bar))
        weights = _association(sums, counts if share == 1 else None)
        if share == 1:
            header = msgspec.structs.replace(seed.header, calibration=Calibration(length_power=1))
            teacher = _spread(dataclasses.replace(seed, header=header, weights=weights), sample)
        else:
            teacher = dataclasses.replace(seed, weights=seed.weights + PARTIAL_WEIGHT * weights)
    return weights


def _least_confidence(model: Model, sample: sparse.csr_array, share: float) -> float:
    """The threshold at which the model answers that share of the sample."""
    return float(np.quantile(_confidence(model, sample), 1 - share))


def _tally_batches(batches: Iterable[Counted], features: Features) -> Tally:
    tallies = (tally_counted(batch, features, SAMPLE_ROWS) for batch in batches)
    return sum(tallies, empty_tally(features, SAMPLE_ROWS))


def _expect(batches: Iterable[Counted], teacher: Model, axes: Axes, bar: float) -> np.ndarray:
    """The mass that the texts give each row and category. One more column holds what goes to no category."""
    sums = np.zeros((axes.shape[0], axes.shape[1] + 1), np.float32)
    for counts, *_ in batches:
        probabilities = softmax(teacher.logits(teacher.vectorise(counts)))
        teaches = (best(probabilities)[1] >= bar)[:, None]
        sums += axes.masses(counts).T @ np.hstack([probabilities * teaches, ~teaches], dtype=np.float32)
    sums[0] = 0
    return sums


def _association(sums: np.ndarray, labelled: Counts | None) -> np.ndarray:
    """How much more of each term's mass went to a category than of all mass.

    This is Naive Bayes smoothed towards the whole text, to first order: a term that is found everywhere weighs nothing.
    With `labelled` counts the result stands on its own, and categories are evened out so that none swallows another.
    """
    if labelled:
        sums[:, :-1] += LABELLED_WEIGHT * labelled.sums
    totals = np.einsum("ij->i", sums)[:, None]
    shares = (sums[:, :-1].sum(axis=0, dtype=float) / max(totals.sum(dtype=float), 1)).astype(np.float32)
    excess = (sums[:, :-1] - totals * shares) / (totals + SMOOTHING)
    return centred(excess / (shares * len(shares) + 1e-3) if labelled else excess)


def _spread(model: Model, sample: sparse.csr_array) -> Model:
    spread = centred(model.logits(model.vectorise(sample[:2_000]))).std()
    return dataclasses.replace(model, weights=model.weights * np.float32(SPREAD / max(spread, 1e-6)))


def _confidence(model: Model, sample: sparse.csr_array) -> np.ndarray:
    return best(softmax(model.logits(model.vectorise(sample))))[1]
