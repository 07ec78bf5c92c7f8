"""From a tally to a model. Knows nothing of Spark or of files."""

import dataclasses
import logging
from typing import NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from interests.errors import UserError
from interests.model.features import Features
from interests.model.linear import Header, Model, constant_bias
from interests.model.scoring import Calibration
from interests.model.text import segmenter_version
from training.counting.counts import Axes, Counts, Estimator
from training.counting.tally import Sample, Tally
from training.counting.terms import common_words
from training.fitting import holdout, keyword_lists, naive_bayes, self_training
from training.fitting.holdout import HeldOut
from training.fitting.keyword_lists import KeywordLists
from training.fitting.self_training import Texts
from training.fitting.tuning import MIN_ROWS, Tuning, threshold, tune

FEW_DOCUMENTS = 50
BLOCK_WEIGHTS = 2**17
KEYWORDS, UNLABELLED = "keyword lists", "unlabelled text"

log = logging.getLogger(__name__)


class Fit(NamedTuple):
    model: Model
    mix: dict[str, float]
    held_out: Sample
    probabilities: np.ndarray
    """Of the held-out documents, each scored without its fold."""


def fit(tally: Tally, features: Features, unlabelled: Texts | None = None, refine: bool = False) -> Fit:
    if not tally.frequencies.any() and not tally.keywords:
        raise UserError("The corpus holds no words: its texts are all punctuation or stop words.")
    if features.plain:
        return _fit_textbook(tally, features)
    log.info("Choosing the model on held-out rows")
    unlabelled_tally = self_training.tally_unlabelled(unlabelled, features) if unlabelled else None
    fitting = _Fitting(tally, features, unlabelled_tally)
    if unlabelled and unlabelled_tally:
        fitting.self_train(unlabelled, unlabelled_tally)
    if refine:
        log.info("Fitting support vector machines")
        fitting.refine()
    return fitting.result()


def _fit_textbook(tally: Tally, features: Features) -> Fit:
    axes = Axes.choose(features, tuple(sorted(tally.rows)), tally.frequencies)
    counts = axes.counts(tally, tally.frequencies, tally.sizes.total())
    header = _header(axes, Calibration(), _floor(axes, 0.5))

    def model(counts: Counts) -> Model:
        weights, log_prior = naive_bayes.textbook(counts, features.size)
        return Model(header, axes.buckets, counts.idf, weights, constant_bias(log_prior))

    documents = holdout.held_out_rows(tally.sample, counts, axes)
    documents = documents[np.flatnonzero(holdout.fold_of(documents) == 0)[: tally.sizes.total() // 2]]
    probabilities = model(holdout.without(counts, axes, documents, 0)).decide_counts(documents.counts).probabilities
    return Fit(model(counts), {"textbook multinomial, smoothing 1": 1}, documents, probabilities)


class _Fitting:
    """A mix of tables, tuned on held-out rows again whenever one is added."""

    def __init__(self, tally: Tally, features: Features, unlabelled_tally: Tally | None) -> None:
        self.sample = tally.sample
        self.lists = KeywordLists(tally.keywords, features) if tally.keywords else None
        frequencies, documents, priority = tally.frequencies, tally.sizes.total(), tally.frequencies
        if documents < FEW_DOCUMENTS:  # Too few to show that characters such as 的 are found in every category.
            priority = priority.copy()
            priority[features.counts([word for word in common_words() if len(word) == 1]).indices] = 0
        if (
            unlabelled_tally
        ):  # A term that only one unlabelled text holds could only repeat that text's label back to it.
            frequencies, documents = (
                frequencies + unlabelled_tally.frequencies,
                documents + unlabelled_tally.sizes.total(),
            )
            priority = priority + np.maximum(unlabelled_tally.frequencies - 1, 0)
        if self.lists:
            frequencies, documents = frequencies + self.lists.frequencies, documents + len(self.lists.words)
            priority = priority + documents * (self.lists.frequencies > 0)
        self.axes = Axes.choose(features, tuple(sorted(tally.rows)), priority)
        self.counts = self.axes.counts(tally, frequencies, documents)
        self.documents = holdout.held_out_rows(tally.sample, self.counts, self.axes)
        self.tables: dict[str, Estimator] = dict(naive_bayes.VARIANTS) if tally.sizes else {}
        self.start = Tuning(naive_bayes.UNTUNED, Calibration(length_power=0.7))
        if self.lists:
            weights = self.lists.weights(self.axes, self.counts.idf)
            self.tables[KEYWORDS] = lambda counts: weights[counts.rows]
            mix = {name: weight / 2 for name, weight in self.start.mix.items() if name in self.tables}
            self.start = Tuning(mix | {KEYWORDS: 1}, keyword_lists.CALIBRATION)
        self.held_out = self._hold_out(self.tables)
        self.tuning, self.min_confidence = self.start, 0.0
        self.scope: tuple[sparse.csr_array, float] | None = None
        self._adopt(self._tune())

    @property
    def validated(self) -> bool:
        return len(self.documents) >= MIN_ROWS

    def self_train(self, texts: Texts, unlabelled_tally: Tally) -> None:
        if not unlabelled_tally.frequencies.any():
            raise UserError("The unlabelled text holds no words.")
        sample = unlabelled_tally.sample.counts
        share = self_training.scope(self._model(self.counts), sample, self._probabilities() if self.validated else None)
        log.info(
            "Of %d unlabelled texts, up to %.0f%% may have a category", unlabelled_tally.sizes.total(), 100 * share
        )

        def learn(counts: Counts, texts: Texts) -> np.ndarray:
            return self_training.self_train(texts, sample, self._model(counts), share, counts, self.axes)

        weights = learn(self.counts, texts)
        if not self.validated:
            self._add({UNLABELLED: lambda counts: weights[counts.rows]})
            self._reweigh(self.tuning.mix | {UNLABELLED: self_training.WARY_WEIGHT})
            factor = self_training.cooling(self._model(self.counts), sample, share)
            self._reweigh({name: weight * factor for name, weight in self.tuning.mix.items()})
            return

        def table(wanted: Counts) -> np.ndarray:
            if wanted.fold is None:
                return weights[wanted.rows]
            # A teacher passes its labels on through the texts, so each fold needs a teacher that never saw it.
            rest = holdout.without(self.counts, self.axes, self.documents, wanted.fold)
            return learn(rest, lambda task: task([sample]))[wanted.rows]

        log.info("Checking the gain on held-out rows")
        self._add({UNLABELLED: table})
        self.scope = sample, share
        self._adopt(self._tune())

    def refine(self) -> None:
        if not self.validated:
            log.warning("Not refined: that takes at least %d labelled documents to validate on.", MIN_ROWS)
            return
        from training.fitting.refinement import machine_tables  # scikit-learn takes a second to import.

        machines = machine_tables(self.sample, self.documents, self.counts, self.axes)
        self._add(machines)
        refined = self._tune()
        if refined.loss < self.tuning.loss and machines.keys() & refined.mix.keys():
            self._adopt(refined)
        else:
            log.info("Not refined: held-out rows score no better with a support vector machine.")

    def result(self) -> Fit:
        model = self._model(self.counts)
        if self.scope and self.scope[1] < 1:
            least = round(max(self.min_confidence, self_training.least_confidence(model, *self.scope)), 3)
            model = dataclasses.replace(model, header=msgspec.structs.replace(model.header, min_confidence=least))
        return Fit(model, self.tuning.mix, self.documents, self._probabilities())

    def _add(self, tables: dict[str, Estimator]) -> None:
        self.tables |= tables
        self.held_out.scores.update(self._hold_out(tables).scores)

    def _hold_out(self, tables: dict[str, Estimator]) -> HeldOut:
        keywords = self.lists.words if self.lists else ()
        return holdout.hold_out(self.documents, self.counts, self.axes, tables, keywords)

    def _tune(self) -> Tuning:
        return tune(self.held_out, self.start, [KEYWORDS] if self.lists else [])

    def _adopt(self, tuning: Tuning) -> None:
        floor = _floor(self.axes, keyword_lists.SURENESS if self.lists else 0.5)
        self.tuning, self.min_confidence = tuning, threshold(floor, self.held_out, tuning, not self.lists)

    def _reweigh(self, mix: dict[str, float]) -> None:
        self.tuning = self.tuning._replace(mix=mix)

    def _probabilities(self) -> np.ndarray:
        return self.held_out.probabilities(self.tuning.mix, self.tuning.calibration)[: len(self.documents)]

    def _model(self, counts: Counts) -> Model:
        weights = np.zeros(self.axes.shape, np.float32)
        step = BLOCK_WEIGHTS // len(self.axes.categories)
        for start in range(0, len(weights), step):  # In blocks, so that no variant is ever whole in memory.
            block = counts.take(slice(start, start + step))
            for name, weight in self.tuning.mix.items():
                weights[start : start + step] += weight * self.tables[name](block)
        header = _header(self.axes, self.tuning.calibration, self.min_confidence)
        return Model(header, self.axes.buckets, counts.idf, weights, np.zeros((3, weights.shape[1]), np.float32))


def _floor(axes: Axes, sureness: float) -> float:
    """The confidence that lies this far along the way from chance to certainty."""
    return round(sureness + (1 - sureness) / len(axes.categories), 2)


def _header(axes: Axes, calibration: Calibration, min_confidence: float) -> Header:
    return Header(
        features=axes.features,
        segmenter_version=segmenter_version(axes.features.segmenter),
        categories=axes.categories,
        calibration=calibration,
        min_confidence=min_confidence,
    )
