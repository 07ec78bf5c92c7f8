"""How good a model's answers are."""

from collections.abc import Sequence

import msgspec
import numpy as np

from interests.model.scoring import best

BINS = 10
CURVE_POINTS = 100


class CategoryFigures(msgspec.Struct, frozen=True):
    category: str
    rows: int
    precision: float
    recall: float
    f1: float


class Bin(msgspec.Struct, frozen=True):
    """The rows whose confidence lies in one tenth of the range."""

    rows: int
    confidence: float
    accuracy: float


class Point(msgspec.Struct, frozen=True):
    """What a threshold gives: the share of rows that are answered, and the share of those answers that are right."""

    min_confidence: float
    coverage: float
    precision: float


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    """Accuracy and the figures by category take every row's best category, whether or not the model abstains."""

    rows: int
    accuracy: float
    macro_f1: float
    top3_accuracy: float
    calibration_error: float
    answered: Point
    """At the model's threshold."""
    categories: list[CategoryFigures]
    confusion: list[list[int]]
    """A row per true category and a column per predicted one, both in the order of `categories`."""
    reliability: list[Bin]
    precision_against_coverage: list[Point]


class Outcomes:
    """Running totals, so that any number of rows can be judged in fixed memory."""

    def __init__(self, categories: Sequence[str], min_confidence: float) -> None:
        self.categories, self.min_confidence = categories, min_confidence
        self.confusion = np.zeros((len(categories), len(categories)), int)
        self.steps = np.zeros((3, CURVE_POINTS))  # By confidence: rows, right rows, summed confidence.
        self.top3 = self.answered = self.answered_right = 0

    def add(self, truth: np.ndarray, probabilities: np.ndarray, abstained: np.ndarray) -> "Outcomes":
        predicted, confidence = best(probabilities)
        right = predicted == truth
        np.add.at(self.confusion, (truth, predicted), 1)
        steps = np.minimum((confidence * CURVE_POINTS).astype(int), CURVE_POINTS - 1)
        self.steps += [np.bincount(steps, weights, CURVE_POINTS) for weights in (None, right, confidence)]
        # Ties go by column, as they do for the best category, or a text of unknown words would be a hit.
        ranking = np.argsort(-probabilities, axis=1, kind="stable")[:, :3]
        self.top3 += int((ranking == truth[:, None]).sum())
        self.answered += int((~abstained).sum())
        self.answered_right += int((right & ~abstained).sum())
        return self

    def metrics(self) -> Metrics:
        rows, hits = int(self.confusion.sum()), self.confusion.diagonal()
        actual, predicted = self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        f1 = _ratio(2 * hits, actual + predicted)
        figures = (actual, _ratio(hits, predicted), _ratio(hits, actual), f1)
        sizes, right, confidence = self.steps.reshape(3, BINS, -1).sum(axis=2)
        bins = (sizes.astype(int), _ratio(confidence, sizes), _ratio(right, sizes))
        above, right_above, _ = self.steps[:, ::-1].cumsum(axis=1)[:, ::-1]
        curve = (np.arange(CURVE_POINTS) / CURVE_POINTS, above / rows, _ratio(right_above, above))
        return Metrics(
            rows=rows,
            accuracy=float(hits.sum() / rows),
            macro_f1=float(f1[actual + predicted > 0].mean()),
            top3_accuracy=self.top3 / rows,
            calibration_error=float(np.abs(confidence - right).sum() / rows),
            answered=Point(self.min_confidence, self.answered / rows, self.answered_right / max(self.answered, 1)),
            categories=list(map(CategoryFigures, self.categories, *(column.tolist() for column in figures))),
            confusion=self.confusion.tolist(),
            reliability=[found for found in map(Bin, *(column.tolist() for column in bins)) if found.rows],
            precision_against_coverage=[p for p in map(Point, *(column.tolist() for column in curve)) if p.coverage],
        )


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.maximum(wholes, 1)
