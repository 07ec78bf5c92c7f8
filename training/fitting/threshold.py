"""Choose the confidence under which a model abstains."""

import numpy as np

from interests.model.scoring import best
from training.fitting.holdout import Kind

SEARCH_PRECISION = 0.86
STRETCH_PRECISION = 0.8  # Lower, as a stretch cut from a document often lacks the words that earned its label.
NOISE_ANSWERED = 0.05
MIN_PROBES = 200
MAX_THRESHOLD = 0.95


def least_threshold(categories: int, sureness: float = 0.5) -> float:
    """With the default `sureness`, 0.5 + 0.5 / categories: 0.75 for 2, and 0.52 for 25."""
    return round(sureness + (1 - sureness) / categories, 2)


def silent_on_noise(probabilities: np.ndarray, kinds: np.ndarray, excluded: np.ndarray) -> float:
    """The least threshold at which hardly any noise is answered."""
    confidence = _answers(probabilities[kinds == Kind.NOISE], excluded)[1]
    return _rounded(np.quantile(confidence, 1 - NOISE_ANSWERED)) if len(confidence) >= MIN_PROBES else 0


def precise(probabilities: np.ndarray, kinds: np.ndarray, truth: np.ndarray, excluded: np.ndarray) -> float:
    """The least threshold at which held-out searches, or else stretches of longer documents, are answered well."""
    columns, confidence = _answers(probabilities, excluded)
    kind, wanted = (Kind.QUERY, STRETCH_PRECISION) if Kind.QUERY in kinds else (Kind.DOCUMENT, SEARCH_PRECISION)
    rows = np.flatnonzero(kinds == kind)
    documents = confidence[(kinds == Kind.DOCUMENT) & ~excluded[truth]]
    if len(rows) < MIN_PROBES or not len(documents):
        return 0
    order = rows[np.argsort(-confidence[rows])]
    precision = ((columns == truth) & ~excluded[truth])[order].cumsum() / np.arange(1, len(order) + 1)
    least = confidence[order[np.flatnonzero(precision >= wanted).max(initial=0)]]
    # Where that precision is out of reach, stop before most whole documents go unanswered.
    return _rounded(min(least, np.median(documents)))


def _answers(probabilities: np.ndarray, excluded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns, confidence = best(probabilities)
    return columns, confidence * ~excluded[columns]


def _rounded(threshold: float | np.floating) -> float:
    return round(min(float(threshold), MAX_THRESHOLD), 2)
