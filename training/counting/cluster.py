"""The passes over the data, on Spark. Executors read, cut and count; only sums and a capped sample come back."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from scipy import sparse

from interests.files.problems import Problems
from interests.model.features import Features
from training.corpus.parts import Corpus, Part, read
from training.counting.tally import Tally, tally

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

TASK_BYTES = 256 << 20  # A task's result is a table of sums, so few large tasks beat many small ones.
MAX_DIRECT_RESULTS = 8


def spark_context(name: str) -> contextlib.AbstractContextManager["SparkContext"]:
    from interests.spark import session

    return session.spark_context(name)


def tally_corpus(context: "SparkContext", corpus: Corpus, features: Features, sample_rows: int) -> Tally:
    task = functools.partial(_tally_share, features=features, sample_rows=sample_rows)
    total, problems = combine(distribute(context, corpus).map(task), _merge)
    corpus.problems.merge(problems)
    return total


class UnlabelledTexts:
    """Cut and counted once, then kept on the executors for every round of self-training."""

    def __init__(self, context: "SparkContext", corpus: Corpus, features: Features) -> None:
        from pyspark import StorageLevel

        counted = distribute(context, corpus).flatMap(functools.partial(_count_share, features=features))
        self._counted = counted.persist(StorageLevel.DISK_ONLY)
        for problems in self._counted.filter(lambda item: isinstance(item, Problems)).collect():
            corpus.problems.merge(problems)

    def __call__(self, task: Callable[[Iterable[sparse.csr_array]], Any]) -> Any:
        shared = self._counted.context.broadcast(task)
        batches = self._counted.filter(lambda item: not isinstance(item, Problems))
        try:
            return combine(batches.mapPartitions(lambda share: [shared.value(share)]), operator.add)
        finally:
            shared.destroy()


def distribute(context: "SparkContext", corpus: Corpus) -> "RDD[list[Part]]":
    shares = corpus.shares(max(context.defaultParallelism, corpus.size // TASK_BYTES))
    return context.parallelize(shares, len(shares))


def combine(results: "RDD[Any]", merge: Callable[[Any, Any], Any]) -> Any:
    """Each level of a tree is a stage, which pays only when the driver would hold many results."""
    return results.reduce(merge) if results.getNumPartitions() <= MAX_DIRECT_RESULTS else results.treeReduce(merge, 3)


def _tally_share(share: list[Part], features: Features, sample_rows: int) -> tuple[Tally, Problems]:
    problems = Problems()
    return tally(read(share, problems), features, sample_rows), problems


def _merge(first: tuple[Tally, Problems], second: tuple[Tally, Problems]) -> tuple[Tally, Problems]:
    first[1].merge(second[1])
    return first[0] + second[0], first[1]


def _count_share(share: list[Part], features: Features) -> Iterator[sparse.csr_array | Problems]:
    problems = Problems()
    for batch in read(share, problems):
        # A search that is repeated says no more about its words than one that is not.
        yield features.counts(batch["text"].unique(maintain_order=True).to_list())
    yield problems
