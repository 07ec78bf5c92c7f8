"""Which words of a text spoke for a category."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from interests.model.features import chunks
from interests.model.linear import Model


def evidence(model: Model, texts: Sequence[str], columns: np.ndarray) -> list[dict[str, float]]:
    """For each text, what each word adds to the log odds of the category in `columns` against the average one.

    An n-gram's part is shared among those that it overlaps, so they add up to the text's score less its bias.
    """
    return [words for chunk in chunks(texts) for words in _evidence(model, texts[chunk], columns[chunk])]


def _evidence(model: Model, texts: Sequence[str], columns: np.ndarray) -> list[dict[str, float]]:
    terms = model.features.terms(texts)
    buckets = model.term_buckets(terms)
    counts = model.features.count(terms, buckets, len(texts))
    vectors = model.vectorise(counts)
    text_of = np.arange(len(texts)).repeat(np.diff(counts.indptr))
    weights = model.weights[vectors.values.indices]
    lead = weights[np.arange(len(weights)), columns[text_of]] - weights.mean(axis=1)
    scale = model.header.calibration.scale(vectors.dot(model.weights), vectors.length, vectors.known)
    entries = (text_of << 32 | counts.indices).searchsorted(terms.rows << 32 | buckets)
    per_occurrence = lead * vectors.values.data * scale[text_of, 0] / np.bincount(entries)

    # Spread each term evenly over its characters, then total the characters of each word.
    per_character, size = per_occurrence[entries] / (terms.ends - terms.starts), len(terms.text) + 1
    steps = np.bincount(terms.starts, per_character, size) - np.bincount(terms.ends, per_character, size)
    before = np.concatenate([[0], steps.cumsum().cumsum()])
    found: list[dict[str, float]] = [defaultdict(float) for _ in texts]
    for row, start, end in terms.word_spans(punctuation=True):
        found[row][terms.text[start:end]] += float(before[end] - before[start])
    return found
