"""Scores on rows that the model has not seen.

Naive Bayes is a sum over documents, so a fold is held out by subtracting it: nothing is read or fitted twice.
"""

import enum
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from interests.model.scoring import Calibration, softmax, vectorise
from training.counting.counts import Axes, Counts, Estimator
from training.counting.tally import Sample

FOLDS = 5
MAX_SCORES = 200_000  # Held-out documents times categories: bounds the cost of tuning.
PROBES = 3_000
QUERY_UNITS = (3, 10)
NOISE_CHARACTERS = (2, 6)

# A Han character, or a word of an alphabet with its space.
_UNIT = re.compile(r"[A-Za-z0-9]+\s?|\w")


class Kind(enum.IntEnum):
    DOCUMENT = enum.auto()
    QUERY = enum.auto()
    """A stretch of a held-out document, as short as a search."""
    NOISE = enum.auto()
    """Characters drawn at random from the corpus: like a name, made of known parts and of no category."""


@dataclass(frozen=True)
class HeldOut:
    kinds: np.ndarray
    columns: np.ndarray
    """Each row's true category."""
    length: np.ndarray
    known: np.ndarray
    scores: dict[str, np.ndarray]
    """Each table's logits, before calibration."""

    def probabilities(self, mix: Mapping[str, float], calibration: Calibration) -> np.ndarray:
        logits = np.sum([weight * self.scores[name] for name, weight in mix.items()], axis=0)
        return softmax(logits * calibration.scale(logits, self.length, self.known))


def held_out_rows(sample: Sample, counts: Counts, axes: Axes) -> Sample:
    """The documents to hold out. One that is alone in its category cannot be spared."""
    spare = counts.sizes[axes.columns(sample.labels)] > sample.copies
    return sample[np.flatnonzero(spare)[: max(MAX_SCORES // len(axes.categories), PROBES)]]


def fold_of(sample: Sample) -> np.ndarray:
    return (sample.keys * 2**20).astype(int) % FOLDS


def without(counts: Counts, axes: Axes, documents: Sample, fold: int) -> Counts:
    """`counts` less the documents of one fold. It must have a row for each of their terms."""
    documents = documents[np.flatnonzero(fold_of(documents) == fold)]
    masses, columns = axes.masses(documents.counts), axes.columns(documents.labels)
    copies = documents.copies.repeat(np.diff(masses.indptr)) * (masses.indices > 0)
    rows = counts.rows.searchsorted(masses.indices).astype(np.int32)
    local = sparse.csr_array((masses.data * copies, rows, masses.indptr), (len(documents), len(counts.rows)))
    sums = axes.sums(local, columns)
    return Counts(
        counts.rows,
        counts.frequencies - np.bincount(rows, copies, len(counts.rows)),
        counts.documents - documents.copies.sum(),
        np.maximum(counts.sums - sums, 0),
        np.maximum(counts.mass - sums.sum(axis=0), 0),
        counts.sizes - np.bincount(columns, documents.copies, len(counts.sizes)).astype(np.float32),
        counts.vocabulary,
        fold,
    )


def hold_out(
    documents: Sample, counts: Counts, axes: Axes, tables: Mapping[str, Estimator], keywords: Sequence[str]
) -> HeldOut:
    """Score the documents, queries cut from them and noise, each by tables that lack its fold. Documents come first."""
    features, folds = axes.features, fold_of(documents)
    sources, queries = _queries(documents.excerpts)
    noises = _noise([*documents.excerpts, *keywords])
    matrix = sparse.vstack([documents.counts, features.counts(queries + noises)], format="csr")
    kinds = np.repeat(list(Kind), [len(documents), len(queries), len(noises)])
    row_folds = np.concatenate([folds, folds[sources], np.arange(len(noises)) % FOLDS])
    columns = axes.columns(documents.labels)
    columns = np.concatenate([columns, columns[sources], np.zeros(len(noises), int)])
    scores = {name: np.zeros((len(kinds), len(axes.categories)), np.float32) for name in tables}
    length, known = np.ones(len(kinds), np.float32), np.zeros(len(kinds), np.float32)
    for fold in range(FOLDS):
        chosen = np.flatnonzero(row_folds == fold)
        part = matrix[chosen]
        needed, rows = np.unique(np.append(axes.row_of[part.indices], 0), return_inverse=True)
        rest = without(counts.take(needed), axes, documents, fold)
        if rest.documents < 1:
            continue
        rows = (rows * (rest.frequencies[rows] > 0))[:-1].astype(np.int32)
        vectors = vectorise(features.frequencies(part), rows, part.indptr, rest.idf)
        length[chosen], known[chosen] = vectors.length, vectors.known
        for name, table in tables.items():
            scores[name][chosen] = vectors.dot(table(rest))
    return HeldOut(kinds, columns, length, known, scores)


def _noise(texts: Sequence[str]) -> list[str]:
    random = np.random.default_rng(0)
    units = re.findall(r"\w", "".join(texts[:: len(texts) // PROBES + 1]))
    if not units:
        return []
    sizes = random.integers(*NOISE_CHARACTERS, min(PROBES, len(texts)), endpoint=True)
    draws = random.integers(len(units), size=(len(sizes), NOISE_CHARACTERS[1]))
    return ["".join(units[i] for i in draw[:size]) for draw, size in zip(draws.tolist(), sizes, strict=True)]


def _queries(texts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A random stretch of some of the texts, and which text each is from."""
    random = np.random.default_rng(0)
    sources, queries = [], []
    for source, text in enumerate(texts[:PROBES]):
        if units := list(_UNIT.finditer(text)):
            size = min(int(random.integers(*QUERY_UNITS, endpoint=True)), len(units))
            first = int(random.integers(len(units) - size + 1))
            sources.append(source)
            queries.append(text[units[first].start() : units[first + size - 1].end()])
    return np.array(sources, int), queries
