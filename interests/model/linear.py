"""A fitted model and its scorer: one table of weights over the buckets that training saw."""

import functools
import io
import secrets
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from interests.errors import UserError
from interests.model.features import Features, SparseRows, chunks
from interests.model.scoring import Calibration, Vectors, best, softmax, vectorise
from interests.model.text import phrases

if TYPE_CHECKING:
    import polars

FORMAT = 1
_ARRAYS = ("buckets", "idf", "weights", "bias")


class Scores(NamedTuple):
    probabilities: np.ndarray
    """float32, a row per query and a column per category. Rows sum to 1; excluded categories hold 0."""
    abstained: np.ndarray


def _new_version() -> str:
    """Short, because it stands in every profile."""
    return time.strftime("%y%m%d-", time.gmtime()) + secrets.token_hex(3)


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    version: str = msgspec.field(default_factory=_new_version)
    features: Features
    segmenter_version: str = ""
    categories: tuple[str, ...]
    calibration: Calibration = Calibration()
    min_confidence: float = 0.0
    excluded: frozenset[str] = frozenset()
    pins: dict[str, str] = {}
    """The category of exact queries, keyed by their folded form."""


@dataclass(frozen=True, eq=False)
class Model:
    """Row `i + 1` of `idf` and of `weights` belongs to `buckets[i]`, and row 0 to all other buckets."""

    header: Header
    buckets: np.ndarray
    idf: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    @property
    def version(self) -> str:
        return self.header.version

    @property
    def features(self) -> Features:
        return self.header.features

    @property
    def categories(self) -> tuple[str, ...]:
        return self.header.categories

    @property
    def excluded(self) -> frozenset[str]:
        return self.header.excluded

    @property
    def min_confidence(self) -> float:
        return self.header.min_confidence

    @functools.cached_property
    def row_of(self) -> np.ndarray:
        return table_rows(self.buckets, self.features.size)

    def idf_table(self) -> np.ndarray:
        """The IDF of every bucket, seen or not."""
        return self.idf[self.row_of]

    def score(self, queries: "Sequence[str] | polars.Series", min_confidence: float | None = None) -> Scores:
        """Score each query on its own.

        A query abstains if the model knows none of its terms, if its best category is excluded, or if that category's
        probability is under `min_confidence`, which by default is the model's own threshold.
        """
        check_confidence(min_confidence)
        texts = queries if isinstance(queries, Sequence) else queries.to_list()
        scores = Scores(np.empty((len(texts), len(self.categories)), np.float32), np.empty(len(texts), bool))
        for chunk in chunks(texts):
            part = texts[chunk]
            counts = self.features.count(self.features.terms(part), len(part))
            scores.probabilities[chunk], scores.abstained[chunk] = self.score_counts(counts, min_confidence, part)
        return scores

    def score_counts(
        self, counts: SparseRows, min_confidence: float | None = None, texts: Sequence[str] = ()
    ) -> Scores:
        """Score term counts. Pins apply only where the `texts` are given too."""
        vectors = self.vectorise(counts)
        logits, unknown = self.logits(vectors), vectors.known == 0
        for row, phrase in enumerate(phrases(texts) if self.header.pins else ()):
            if phrase in self.header.pins:
                logits[row], unknown[row] = -1e4, False
                logits[row, self.categories.index(self.header.pins[phrase])] = 0
        probabilities = softmax(logits)
        columns, confidence = best(probabilities)
        abstained = unknown | (confidence < (self.min_confidence if min_confidence is None else min_confidence))
        if self.excluded:
            excluded = np.array([category in self.excluded for category in self.categories])
            abstained |= excluded[columns]
            probabilities = softmax(np.where(excluded, -np.inf, logits))
        return Scores(probabilities, abstained)

    def vectorise(self, counts: SparseRows) -> Vectors:
        return vectorise(self.features.frequencies(counts), self.row_of.take(counts.indices), counts.indptr, self.idf)

    def logits(self, vectors: Vectors) -> np.ndarray:
        logits = vectors.dot(self.weights)
        logits *= self.header.calibration.scale(logits, vectors.length, vectors.known)
        logits += self.bias
        return logits

    def to_bytes(self) -> bytes:
        """A zip of a JSON header and NumPy arrays, with no pickle."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("header.json", msgspec.json.encode(self.header, order="deterministic"))
            for name in _ARRAYS:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, getattr(self, name), allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                fields = msgspec.json.decode(archive.read("header.json"))
                if fields["format"] > FORMAT:
                    raise UserError(f"The model has format {fields['format']}, of a later release. Upgrade to use it.")
                arrays = (np.load(archive.open(f"{name}.npy"), allow_pickle=False) for name in _ARRAYS)
                return cls(msgspec.convert(fields, Header), *arrays)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
            raise UserError(f"The model is damaged: {error}.") from error


def check_confidence(min_confidence: float | None) -> None:
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise UserError("--min-confidence must be between 0 and 1.")


def table_rows(buckets: np.ndarray, size: int) -> np.ndarray:
    """For every bucket, its row in a table over `buckets`."""
    rows = np.zeros(size, np.int32)
    rows[buckets] = np.arange(1, len(buckets) + 1)
    return rows
