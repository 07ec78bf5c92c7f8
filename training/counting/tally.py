"""What one pass over a corpus learns. Tallies add up, so each task makes its own and the driver sees only their sum."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from interests.model import hashing
from interests.model.features import Features
from interests.model.scoring import row_sums
from training.corpus.vectors import count_matrix

MAX_CATEGORIES = 1_000
SAMPLE_TERMS_PER_ROW = 100
EXCERPT_CHARACTERS = 200
EXACT_TERMS = 100  # A labelled text with more terms, about 40 characters, is no search and is not remembered.
MAX_EXACT = 500_000


@dataclass(frozen=True)
class Sample:
    """The documents whose key is under `ceiling`, in the order of their keys.

    A key is a hash of the terms. So the sample is the same however the corpus was split, and it holds all copies of a
    document or none: holding one out leaves no twin behind to flatter the model.
    """

    keys: np.ndarray
    labels: np.ndarray
    excerpts: np.ndarray
    copies: np.ndarray
    counts: sparse.csr_array
    limit: int
    ceiling: float = 1.0

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> "Sample":
        columns = (self.keys[rows], self.labels[rows], self.excerpts[rows], self.copies[rows], self.counts[rows])
        return Sample(*columns, self.limit, self.ceiling)

    def __add__(self, other: "Sample") -> "Sample":
        both = Sample(
            np.concatenate([self.keys, other.keys]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.excerpts, other.excerpts]),
            np.concatenate([self.copies, other.copies]),
            sparse.vstack([self.counts, other.counts], format="csr"),
            self.limit,
            min(self.ceiling, other.ceiling),
        )
        return both.capped(self.limit)

    def capped(self, limit: int) -> "Sample":
        """At most `limit` distinct documents, and fewer if they are long."""
        rows = np.flatnonzero(self.keys < self.ceiling)
        label_numbers = {label: number for number, label in enumerate(sorted(set(self.labels[rows])))}
        labels = np.fromiter(map(label_numbers.__getitem__, self.labels[rows]), int, len(rows))
        order = np.lexsort([labels, self.keys[rows]])
        rows, labels = rows[order], labels[order]
        firsts = np.flatnonzero((np.diff(self.keys[rows], prepend=-1) != 0) | (np.diff(labels, prepend=-1) != 0))
        rows, copies = rows[firsts], row_sums(self.copies[rows], np.append(firsts, len(rows)))
        terms = np.diff(self.counts.indptr)[rows].cumsum()
        first_out = min(limit, terms.searchsorted(limit * SAMPLE_TERMS_PER_ROW, "right"))
        ceiling = self.keys[rows[first_out]] if first_out < len(rows) else self.ceiling
        size = self.keys[rows].searchsorted(ceiling)
        kept = self[rows[:size]]
        return Sample(kept.keys, kept.labels, kept.excerpts, copies[:size], kept.counts, limit, ceiling)


@dataclass
class Tally:
    frequencies: np.ndarray
    """How many documents hold each bucket."""
    signatures: np.ndarray
    """Of the terms in each bucket: see `hashing.signatures`."""
    sample: Sample
    labelled: pl.DataFrame
    """The `key` and `label` of each short document, or of at least the MAX_EXACT with the lowest keys."""
    sizes: Counter[str] = field(default_factory=Counter)
    """How many documents each category has."""
    sums: dict[str, sparse.csr_array] = field(default_factory=dict)
    """The sum of each category's `masses`, as one row."""
    keywords: set[tuple[str, str]] = field(default_factory=set)
    """(category, keyword). Lists are short, and are fitted on the driver."""
    examples: set[tuple[str, str]] = field(default_factory=set)
    """(category, search) of the starter. They teach as documents do, but are too unlike traffic to validate on."""

    @property
    def rows(self) -> Counter[str]:
        """Documents, keywords and examples, by category."""
        return self.sizes + Counter(label for label, _ in (*self.keywords, *self.examples))

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.sums | other.sums
        sums |= {label: self.sums[label] + other.sums[label] for label in self.sums.keys() & other.sums.keys()}
        labelled = pl.concat([self.labelled, other.labelled])
        return Tally(
            self.frequencies + other.frequencies,
            self.signatures | other.signatures,
            self.sample + other.sample,
            labelled.bottom_k(MAX_EXACT, by="key") if len(labelled) > 2 * MAX_EXACT else labelled,
            self.sizes + other.sizes,
            sums,
            self.keywords | other.keywords,
            self.examples | other.examples,
        )

    def renamed(self, old: str, new: str) -> "Tally":
        """With the documents of one category moved to another."""
        if old not in self.sizes:
            return self
        sums, sizes = dict(self.sums), self.sizes + Counter({new: self.sizes[old]})
        sums[new] = sums.pop(old) + sums.get(new, 0)
        del sizes[old]
        sample = replace(self.sample, labels=np.where(self.sample.labels == old, new, self.sample.labels))
        labelled = self.labelled.with_columns(pl.col("label").replace(old, new))
        return replace(self, sample=sample, labelled=labelled, sizes=sizes, sums=sums)

    def labelled_keys(self, categories: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The keys of the short documents, and their places in `categories`."""
        kept = self.labelled.bottom_k(MAX_EXACT, by="key")
        return kept["key"].to_numpy(), kept["label"].cast(pl.Enum(categories)).to_physical().to_numpy().astype(int)


class Counted(NamedTuple):
    """A batch of texts."""

    counts: sparse.csr_array
    signatures: np.ndarray
    excerpts: pl.Series


def sample_rows(refine: bool | None) -> int:
    """How many documents may reach the driver."""
    return {True: 100_000, None: 40_000, False: 5_000}[refine]


def tally(batches: Iterable[pl.DataFrame], features: Features, sample_rows: int) -> Tally:
    """Count batches of a labelled corpus. Stops early if there are more categories than a model can have."""
    total = empty_tally(features, sample_rows)
    for batch in batches:
        if "text" not in batch:
            blank = pl.repeat("", len(batch), eager=True)
            counted = Counted(count_matrix(batch, features.size), np.zeros(features.size, np.uint32), blank)
        else:
            if not features.plain:  # To the textbook model a keyword is one more document.
                total.keywords.update(batch.filter("keyword").select("label", "text").iter_rows())
                batch = batch.filter(~pl.col("keyword"))
            counted = count_unlabelled(batch["text"], features)
        names = batch["label"].unique().to_list()
        if len(total.rows.keys() | set(names)) > MAX_CATEGORIES:
            total.sizes.update(names)
            break
        if len(batch):
            total += tally_counted(counted, features, sample_rows, batch["label"])
    return total


def empty_tally(features: Features, sample_rows: int) -> Tally:
    return tally_counted(count_unlabelled([], features), features, sample_rows)


def count_unlabelled(texts: Sequence[str] | pl.Series, features: Features) -> Counted:
    series, signatures = pl.Series(texts, dtype=pl.String), np.zeros(features.size, np.uint32)
    return Counted(features.counts(series.to_list(), signatures), signatures, series.str.head(EXCERPT_CHARACTERS))


def tally_counted(batch: Counted, features: Features, sample_rows: int, labels: pl.Series | None = None) -> Tally:
    """Without labels, the documents are tallied as one nameless category."""
    counts = batch.counts
    keys = hashing.text_keys(counts.indices, counts.data, counts.indptr)
    short = (np.diff(counts.indptr) <= EXACT_TERMS) & (labels is not None)
    labels = pl.repeat("", counts.shape[0], eager=True) if labels is None else labels
    names = labels.unique().sort().to_list()
    columns = labels.cast(pl.Enum(names)).to_physical().to_numpy()
    sums = one_hot(columns, len(names)).T.tocsr() @ masses(counts, features)
    sums.sort_indices()
    ones, fractions = np.ones(len(keys), np.float32), (keys >> np.uint64(11)) / 2**53
    sample = Sample(fractions, labels.to_numpy(), batch.excerpts.to_numpy(), ones, counts, sample_rows)
    return Tally(
        np.bincount(counts.indices, minlength=features.size),
        batch.signatures,
        sample.capped(sample_rows),
        pl.DataFrame({"key": keys, "label": labels}).filter(short),
        Counter(dict(zip(names, np.bincount(columns).tolist(), strict=True))),
        {name: sums[number : number + 1] for number, name in enumerate(names)},
    )


def masses(counts: sparse.csr_array, features: Features) -> sparse.csr_array:
    """What each document gives its category: its TF, at unit length so that long documents do not drown short ones.

    IDF is not known until the pass ends. Leaving it out here costs no accuracy, and saves a second pass.
    """
    values = features.frequencies(counts)
    if not features.plain:
        values = values / np.sqrt(row_sums(values * values, counts.indptr)).repeat(np.diff(counts.indptr))
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def one_hot(columns: np.ndarray | Sequence[int], width: int) -> sparse.csr_array:
    bounds = np.arange(len(columns) + 1, dtype=np.int32)
    values = np.ones(len(columns), np.float32)
    return sparse.csr_array((values, np.asarray(columns, np.int32), bounds), (len(columns), width))
