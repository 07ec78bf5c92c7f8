"""The two passes of an export: count each document's terms, then write them weighted by the corpus's IDF."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

import polars as pl

from interests.errors import UserError
from interests.files.problems import Problems
from training.corpus.parts import Corpus, Part, read
from training.counting.cluster import combine, distribute
from training.tfidf.output import Output

if TYPE_CHECKING:
    from pyspark import SparkContext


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
    problems: Problems = field(default_factory=Problems)

    @staticmethod
    def of(item: Counted | Problems) -> "CorpusStatistics":
        if isinstance(item, Problems):
            return CorpusStatistics(problems=item)
        return CorpusStatistics(len(item.labels), set(item.labels.unique()), item.frequencies())

    def merged(self, other: "CorpusStatistics") -> "CorpusStatistics":
        self.documents += other.documents
        self.labels |= other.labels
        if frames := [frame for frame in (self.frequencies, other.frequencies) if frame.width]:
            self.frequencies = pl.concat(frames).group_by("term").sum()
        self.problems.merge(other.problems)
        return self


class Passes(Generic[Batch]):
    """Makes the first pass when created. The counts wait on the executors' disks, so each text is cut only once."""

    def __init__(self, context: "SparkContext", corpus: Corpus, count: Callable[[pl.DataFrame], Batch]) -> None:
        from pyspark import StorageLevel

        counted = distribute(context, corpus).flatMap(functools.partial(_count, count))
        self._counted = counted.persist(StorageLevel.DISK_ONLY)
        self.statistics: CorpusStatistics = combine(self._counted.map(CorpusStatistics.of), CorpusStatistics.merged)
        corpus.problems.merge(self.statistics.problems)
        corpus.problems.log()
        if not self.statistics.documents:
            raise UserError("The corpus is empty: it holds no text.")

    def write(self, out: Output, name: str, render: Callable[[Batch], bytes]) -> None:
        """Make the second pass. The file has the documents in the corpus's order."""
        shared = self._counted.context.broadcast(render)
        with out.joined(name, self._counted.getNumPartitions()) as parts:

            def write_part(number: int, items: Iterable[Batch | Problems]) -> Iterable[None]:
                with parts.writer(number) as stream:
                    for item in items:
                        if not isinstance(item, Problems):
                            stream.write(shared.value(item))
                return ()

            self._counted.mapPartitionsWithIndex(write_part).count()
        self._counted.unpersist()


def _count(count: Callable[[pl.DataFrame], Batch], share: list[Part]) -> Iterator[Batch | Problems]:
    problems = Problems()
    yield from map(count, read(share, problems))
    yield problems
