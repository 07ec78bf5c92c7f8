"""Choose the mix of tables, the calibration and the threshold, all from held-out rows."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple
from scipy import optimize

from interests.model.scoring import Calibration, best, softmax
from training.fitting.holdout import HeldOut, Kind
from training.fitting.naive_bayes import centred

MIN_ROWS = 30  # With fewer held-out documents than this, nothing is tuned.
ANCHOR = 2.0  # The pull towards the untuned values. It counts for some tens of rows, so it matters only to few.
QUERY_WEIGHT = 0.25
SHORT = 8.0  # The length of the vector of a sentence or two.
MAX_SATURATION = 0.12  # Leaves room for log odds of 8.
PRECISION = 0.8  # The share of its answers to held-out queries that the model should get right.
NOISE_ANSWERED = 0.05
MIN_PROBES = 200
MAX_THRESHOLD = 0.95


class Tuning(NamedTuple):
    mix: dict[str, float]
    """The weight of each table. They are all linear, so the mix is one table again."""
    calibration: Calibration
    loss: float = float("inf")


class _Objective(NamedTuple):
    targets: np.ndarray
    weights: np.ndarray
    """Of each row. They add up to 1."""
    anchor: float

    def loss(self, logits: np.ndarray, offsets: np.ndarray) -> tuple[float, np.ndarray]:
        """The log loss, plus a pull on the parameters' `offsets` from their start; and its gradient in the logits."""
        probabilities = softmax(logits)
        log_sums = best(logits)[1] - np.log(best(probabilities)[1])
        loss = self.weights.astype(float) @ (log_sums - np.einsum("ij,ij->i", self.targets, logits))
        return loss + self.anchor * offsets @ offsets / 2, (probabilities - self.targets) * self.weights[:, None]


def tune(held_out: HeldOut, start: Tuning, fixed: Collection[str] = ()) -> Tuning:
    """Weigh the tables and then calibrate their mix, both to the least log loss.

    Tables in `fixed` keep their weight, and with them the calibration stays. No held-out document speaks for them, so
    noise is then added with an even target, or the other tables would claim every text.
    """
    documents = held_out.kinds == Kind.DOCUMENT
    if documents.sum() < MIN_ROWS:
        return start
    if fixed:  # That calibration is for short texts, and would make long ones far too sure.
        documents &= held_out.length < SHORT
    weights = documents + QUERY_WEIGHT * (held_out.kinds == Kind.QUERY) + bool(fixed) * (held_out.kinds == Kind.NOISE)
    rows = np.flatnonzero(weights)
    scores = np.stack([centred(logits[rows]) for logits in held_out.scores.values()])
    targets = np.eye(scores.shape[2], dtype=np.float32)[held_out.columns[rows]]
    targets[held_out.kinds[rows] == Kind.NOISE] = 1 / scores.shape[2]
    objective = _Objective(targets, (weights[rows] / weights.sum()).astype(np.float32), ANCHOR / weights.sum())
    length, known = held_out.length[rows], held_out.known[rows]

    untuned = np.array([start.mix.get(name, 0) for name in held_out.scores])
    free = np.array([name not in fixed for name in held_out.scores])
    mix, loss = _weigh(scores * start.calibration.scale(scores[0], length, known), untuned, free, objective)
    if not mix.any():
        return start
    calibration = start.calibration
    if not fixed:
        logits = np.tensordot(mix.astype(np.float32), scores, 1)
        factor, calibration, loss = _calibrate(logits, length, known, calibration, objective)
        mix *= factor
    return Tuning({name: w for name, w in zip(held_out.scores, mix.tolist(), strict=True) if w}, calibration, loss)


def threshold(floor: float, held_out: HeldOut, tuning: Tuning, calibrated: bool) -> float:
    """The least confidence, from `floor` up, at which held-out queries are answered well and noise hardly at all.

    Only a model that was `calibrated` on the held-out rows is held to their precision.
    """
    columns, confidence = best(held_out.probabilities(tuning.mix, tuning.calibration))
    documents, queries, noise = (held_out.kinds == kind for kind in Kind)
    least = floor
    if calibrated and queries.sum() >= MIN_PROBES:
        order = np.flatnonzero(queries)[np.argsort(-confidence[queries])]
        precision = (columns == held_out.columns)[order].cumsum() / np.arange(1, len(order) + 1)
        precise = confidence[order[np.flatnonzero(precision >= PRECISION).max(initial=0)]]
        # Where that precision is out of reach, stop before most whole documents go unanswered.
        least = max(least, min(precise, np.median(confidence[documents])))
    if noise.sum() >= MIN_PROBES:
        least = max(least, np.quantile(confidence[noise], 1 - NOISE_ANSWERED))
    return round(min(float(least), MAX_THRESHOLD), 2)


def _weigh(scores: np.ndarray, start: np.ndarray, free: np.ndarray, objective: _Objective) -> tuple[np.ndarray, float]:
    spreads = np.maximum(scores.std(axis=(1, 2)), 1e-3)  # The optimiser sees every table at the same spread.
    flat, anchor = (scores / spreads[:, None, None]).reshape(len(scores), -1), start * spreads

    def loss_and_gradient(mix: np.ndarray) -> tuple[float, np.ndarray]:
        loss, errors = objective.loss((mix.astype(np.float32) @ flat).reshape(scores.shape[1:]), mix - anchor)
        return loss, flat @ errors.ravel() + objective.anchor * (mix - anchor)

    bounds = optimize.Bounds(np.where(free, 0, anchor), np.where(free, np.inf, anchor))
    found = optimize.minimize(loss_and_gradient, anchor, jac=True, bounds=bounds, options={"ftol": 1e-5})
    return found.x / spreads, found.fun


def _calibrate(
    logits: np.ndarray, length: np.ndarray, known: np.ndarray, start: Calibration, objective: _Objective
) -> tuple[float, Calibration, float]:
    """A factor for the weights, the calibration, and the loss."""
    anchor = np.array([0, *astuple(start)])
    log_length = float(objective.weights @ np.log(np.maximum(length, 0.1)))

    def unpack(values: np.ndarray) -> tuple[float, Calibration]:
        # The factor makes up for the length's power on a typical text, so that the two can be searched apart.
        return math.exp(values[0] + (values[1] - anchor[1]) * log_length), Calibration(*values[1:].tolist())

    def loss(values: np.ndarray) -> float:
        factor, calibration = unpack(values)
        scaled = logits * factor
        return objective.loss(scaled * calibration.scale(scaled, length, known), values - anchor)[0]

    bounds = [(-3, 3), (0, 1.5), (0, 3), (0, MAX_SATURATION)]
    found = optimize.minimize(loss, anchor, method="SLSQP", bounds=bounds, options={"ftol": 1e-4, "eps": 1e-3})
    return *unpack(found.x), found.fun
