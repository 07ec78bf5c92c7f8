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
from scipy import sparse

from interests.errors import UserError
from interests.features import Features, chunks

if TYPE_CHECKING:
    import polars

FORMAT = 1
_ARRAYS = ("buckets", "idf", "weights", "bias")


class Scores(NamedTuple):
    probabilities: np.ndarray
    abstained: np.ndarray


def _new_version() -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime()) + secrets.token_hex(2)


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    version: str = msgspec.field(default_factory=_new_version)
    features: Features
    categories: tuple[str, ...]
    excluded: frozenset[str] = frozenset()
    min_confidence: float = 0.0


@dataclass(frozen=True, eq=False)
class Model:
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

    def idf_table(self) -> np.ndarray:
        """The IDF of every bucket, seen or not."""
        return self.idf[self._row_of]

    def score(self, queries: "Sequence[str] | polars.Series", min_confidence: float | None = None) -> Scores:
        texts = queries if isinstance(queries, Sequence) else queries.to_list()
        counts = self.features.counts(texts)
        rows = self._row_of[counts.indices]
        x = sparse.csr_array((counts.data * self.idf[rows], rows, counts.indptr), (len(texts), len(self.idf)))
        logits = x @ self.weights / np.sqrt((x * x).sum(axis=1) + 1e-9)[:, None] + self.bias
        p = np.exp(logits - logits.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        threshold = self.min_confidence if min_confidence is None else min_confidence
        return Scores(p.astype(np.float32), (x[:, 1:].sum(axis=1) == 0) | (p.max(axis=1) < threshold))

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("header.json", msgspec.json.encode(self.header))
            for name in _ARRAYS:
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, getattr(self, name), allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                header = msgspec.json.decode(archive.read("header.json"), type=Header)
                return cls(header, *(np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in _ARRAYS))
        except Exception as error:
            raise UserError(f"The model is damaged: {error}.") from error

    @functools.cached_property
    def _row_of(self) -> np.ndarray:
        rows = np.zeros(self.features.size, np.int32)
        rows[self.buckets] = np.arange(1, len(self.buckets) + 1)
        return rows
