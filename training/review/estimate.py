"""Precision and recall on a log's searches, from the labelled rows of its sheet."""

import msgspec
import numpy as np
import polars as pl

from interests.files.problems import Problems
from interests.model.categories import parent_of
from interests.model.linear import Model
from training.corpus.parts import Corpus, bare_name
from training.corpus.sheet import TEST, Sheet, number
from training.review.answers import with_answers

FEWEST_TEST_ROWS = 10
RESAMPLES = 1_000


class Estimate(msgspec.Struct, frozen=True):
    precision: float
    """Right answers over all answers."""
    recall: float
    """Right answers over the searches that have a category."""
    precision_margin: float
    recall_margin: float
    """Half the width of a 95% interval."""
    test_rows: int
    counted_share: float
    """The share of the searches whose query is a labelled training row. The test rows stand for all the others."""

    def describe(self) -> str:
        return (
            f"On all of the log's searches: precision {self.precision:.3f} ± {self.precision_margin:.3f}, "
            f"recall {self.recall:.3f} ± {self.recall_margin:.3f}.\n"
            f"Labelled training rows make {self.counted_share:.0%} of the searches, and {self.test_rows:,} test rows "
            "stand for the others."
        )


def estimate_corpus(model: Model, corpus: Corpus, min_confidence: float | None = None) -> Estimate | None:
    """None unless the corpus is one sheet."""
    sheet, *others = corpus.sources
    if others or not isinstance(sheet, Sheet):
        return None
    return estimate(model, sheet.rows(Problems()).drop_nulls("query"), min_confidence)


def estimate(model: Model, sheet: pl.DataFrame, min_confidence: float | None = None) -> Estimate | None:
    """A stratified estimate: training rows count for their own searches, and test rows for all the others.

    Leaving the commonest queries out of training to test on them would spoil the model, and leaving them out of the
    estimate would ignore much of the traffic. None if too few test rows are labelled.
    """
    labelled = sheet.drop_nulls("label").with_columns(number("share")).filter(pl.col("share") > 0)
    rows = with_answers(labelled, model, min_confidence)
    is_test, shares = (rows["part"] == TEST).to_numpy(), rows["share"].to_numpy()
    tested = int(is_test.sum())
    if tested < FEWEST_TEST_ROWS:
        return None
    outcomes = _outcomes(model, rows) * shares[:, None]
    counted = min(shares[~is_test].sum(), 1)
    # The first draw is the test rows as they are. The others are a Bayesian bootstrap of them.
    draws = np.vstack([np.ones(tested), np.random.default_rng(0).exponential(size=(RESAMPLES, tested))])
    scale = (1 - counted) / (draws @ shares[is_test])
    right, answered, answerable = (outcomes[~is_test].sum(axis=0) + scale[:, None] * (draws @ outcomes[is_test])).T
    precision, recall = right / np.maximum(answered, 1e-9), right / np.maximum(answerable, 1e-9)
    figures = precision[0], recall[0], 1.96 * precision.std(), 1.96 * recall.std()
    return Estimate(*map(float, figures), tested, float(counted))  # type: ignore[call-arg, arg-type]


def _outcomes(model: Model, rows: pl.DataFrame) -> np.ndarray:
    """For each row, whether it was answered rightly, whether it was answered, and whether it should have been."""
    kept = [bare_name(name) for name in model.categories if name not in model.excluded]
    known = {*kept, *map(parent_of, kept)}
    outcomes = []
    for label, answer in rows.select("label", "answer").iter_rows():
        label, answer = bare_name(label), bare_name(answer or "")
        right = label in known and bool(answer) and (answer in (label, parent_of(label)) or parent_of(answer) == label)
        outcomes.append((right, bool(answer), label in known))
    return np.array(outcomes, float)
