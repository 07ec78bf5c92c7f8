"""Each document's best words, by TF-IDF over the exact vocabulary."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from interests.engine import Workers
from interests.model import hashing
from interests.model.features import Features, chunks, inverse_document_frequency
from training.corpus.parts import Corpus
from training.tfidf.output import Output
from training.tfidf.passes import Passes

KEYWORDS = "keywords.jsonl"
EXCERPT = 50


@dataclass(frozen=True)
class Scoring:
    top: int
    normalised: bool
    log_base: float


class WordCounts(NamedTuple):
    labels: pl.Series
    excerpts: pl.Series
    words: pl.DataFrame
    """The `count` of each `term` in each `row`."""

    def frequencies(self) -> pl.DataFrame:
        return self.words.group_by("term").agg(documents=pl.len().cast(pl.Int64))


def export_keywords(
    workers: Workers, corpus: Corpus, features: Features, idf: np.ndarray | None, scoring: Scoring, out: Output
) -> int:
    """Write a line for each document, with the given IDF of each bucket or else the corpus's own of each word."""
    passes = Passes(workers, corpus, functools.partial(count_words, features))
    frequencies, documents = passes.statistics.frequencies, passes.statistics.documents
    own = frequencies.select("term", idf=inverse_document_frequency(frequencies["documents"].to_numpy(), documents))
    passes.write(out, KEYWORDS, functools.partial(keyword_lines, own if idf is None else idf, scoring))
    return documents


def count_words(features: Features, batch: pl.DataFrame) -> WordCounts:
    texts = batch["text"].to_list()
    words = [row for chunk in chunks(texts) for row in features.words(texts[chunk])]
    rows = np.arange(len(texts)).repeat(list(map(len, words)))
    terms = pl.Series(list(itertools.chain.from_iterable(words)), dtype=pl.String)
    counts = pl.DataFrame({"row": rows, "term": terms}).group_by("row", "term").len("count")
    return WordCounts(batch["label"], batch["text"].str.head(EXCERPT), counts)


def keyword_lines(idf: np.ndarray | pl.DataFrame, scoring: Scoring, batch: WordCounts) -> bytes:
    """Each document's `label`, the start of its `text`, and its `keywords`. Words that tie with the last one stay."""
    words = batch.words
    if isinstance(idf, pl.DataFrame):
        words = words.join(idf, "term")
    else:
        lengths = words["term"].str.len_bytes().to_numpy().astype(np.intp)
        data = words["term"].str.join().item().encode()
        words = words.with_columns(idf=idf[hashing.buckets(data, lengths.cumsum() - lengths, lengths, len(idf))])
    count, score = pl.col("count"), pl.col("score")
    frequency = count / count.sum().over("row") if scoring.normalised else count
    words = words.with_columns(score=frequency * pl.col("idf").cast(pl.Float64) / math.log(scoring.log_base))
    # Scores that are equal on paper, such as 2 × log 2 and log 4, may differ in their last bit.
    ranked = words.with_columns(key=score.round(12)).sort("row", "key", "term", descending=[False, True, False])
    cutoff = pl.col("key").head(scoring.top).last().over("row")
    best = ranked.filter(pl.col("key") >= cutoff).group_by("row").agg(keywords=pl.struct(word="term", score="score"))
    documents = pl.DataFrame({"label": batch.labels, "text": batch.excerpts, "row": np.arange(len(batch.labels))})
    listed = documents.join(best, "row", how="left", maintain_order="left")
    return listed.select("label", "text", pl.col("keywords").fill_null([])).write_ndjson().encode()
