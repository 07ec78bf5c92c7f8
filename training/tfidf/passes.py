"""The two passes of an export: count each document's terms, then write them weighted by the corpus's IDF."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import polars as pl

from interests.engine import Workers
from interests.errors import UserError
from training.corpus.parts import Corpus
from training.counting.cluster import CountedCorpus
from training.tfidf.output import Output


class Counted(Protocol):
    """A batch of documents whose terms have been counted."""

    @property
    def labels(self) -> pl.Series: ...

    def frequencies(self) -> pl.DataFrame:
        """In how many `documents` each `term` occurs."""


Batch = TypeVar("Batch", bound=Counted)


@dataclass
class CorpusStatistics:
    documents: int = 0
    labels: set[str] = field(default_factory=set)
    frequencies: pl.DataFrame = field(default_factory=pl.DataFrame)

    @staticmethod
    def of(_share: int, batches: Iterable[Counted]) -> "CorpusStatistics":
        each = (CorpusStatistics(len(one.labels), set(one.labels.unique()), one.frequencies()) for one in batches)
        return functools.reduce(CorpusStatistics.merged, each, CorpusStatistics())

    def merged(self, other: "CorpusStatistics") -> "CorpusStatistics":
        self.documents += other.documents
        self.labels |= other.labels
        if frames := [frame for frame in (self.frequencies, other.frequencies) if frame.width]:
            self.frequencies = pl.concat(frames).group_by("term").sum()
        return self


class Passes(Generic[Batch]):
    """Makes the first pass when created."""

    def __init__(self, workers: Workers, corpus: Corpus, count: Callable[[pl.DataFrame], Batch]) -> None:
        self._counted = CountedCorpus(workers, corpus, count)
        corpus.problems.log()
        self.statistics = self._counted.reduce(CorpusStatistics.of, CorpusStatistics.merged)
        if not self.statistics.documents:
            raise UserError("The corpus is empty: it holds no text.")

    def write(self, out: Output, name: str, render: Callable[[Batch], bytes]) -> None:
        """Make the second pass. The file has the documents in the corpus's order."""
        with out.joined(name, self._counted.shares) as parts:

            def write_part(number: int, batches: Iterable[Batch]) -> None:
                with parts.writer(number) as stream:
                    for batch in batches:
                        stream.write(render(batch))

            self._counted.reduce(write_part, lambda *_: None)
