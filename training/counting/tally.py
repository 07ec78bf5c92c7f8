"""What one pass over a corpus learns. Tallies add up, so each task makes its own and the driver sees only their sum."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy import sparse

from interests.model.features import Features
from interests.model.scoring import row_sums
from training.corpus.vectors import count_matrix

MAX_CATEGORIES = 1_000
SAMPLE_TERMS_PER_ROW = 100
EXCERPT_CHARACTERS = 200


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
    sample: Sample
    sizes: Counter[str] = field(default_factory=Counter)
    """How many documents each category has."""
    sums: dict[str, sparse.csr_array] = field(default_factory=dict)
    """The sum of each category's `masses`, as one row."""
    keywords: set[tuple[str, str]] = field(default_factory=set)
    """(category, keyword). Lists are short, and are fitted on the driver."""

    @property
    def rows(self) -> Counter[str]:
        """Documents and keywords, by category."""
        return self.sizes + Counter(label for label, _ in self.keywords)

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.sums | other.sums
        sums |= {label: self.sums[label] + other.sums[label] for label in self.sums.keys() & other.sums.keys()}
        frequencies, keywords = self.frequencies + other.frequencies, self.keywords | other.keywords
        return Tally(frequencies, self.sample + other.sample, self.sizes + other.sizes, sums, keywords)


def sample_rows(refine: bool) -> int:
    """How many documents may reach the driver."""
    return 100_000 if refine else 20_000


def tally(batches: Iterable[pl.DataFrame], features: Features, sample_rows: int) -> Tally:
    """Count batches of a labelled corpus. Stops early if there are more categories than a model can have."""
    total = tally_counts(features.counts([]), features, sample_rows)
    for batch in batches:
        if "text" not in batch:
            counts, excerpts = count_matrix(batch, features.size), None
        else:
            if not features.plain:  # To the textbook model a keyword is one more document.
                total.keywords.update(batch.filter("keyword").select("label", "text").iter_rows())
                batch = batch.filter(~pl.col("keyword"))
            counts, excerpts = features.counts(batch["text"].to_list()), batch["text"].str.head(EXCERPT_CHARACTERS)
        names = batch["label"].unique().to_list()
        if len(total.rows.keys() | set(names)) > MAX_CATEGORIES:
            total.sizes.update(names)
            break
        total += tally_counts(counts, features, sample_rows, batch["label"], excerpts)
    return total


def count_unlabelled(texts: Sequence[str], features: Features) -> sparse.csr_array:
    return features.counts(texts)


def tally_counts(
    counts: sparse.csr_array,
    features: Features,
    sample_rows: int,
    labels: pl.Series | None = None,
    excerpts: pl.Series | None = None,
) -> Tally:
    """Without labels, the documents are tallied as one nameless category."""
    blank = pl.repeat("", counts.shape[0], eager=True)
    labels, excerpts = blank if labels is None else labels, blank if excerpts is None else excerpts
    names = labels.unique().sort().to_list()
    columns = labels.cast(pl.Enum(names)).to_physical().to_numpy()
    sums = one_hot(columns, len(names)).T.tocsr() @ masses(counts, features)
    sums.sort_indices()
    keys = counts @ _salts(features.size) % 1
    ones = np.ones(len(keys), np.float32)
    sample = Sample(keys, labels.to_numpy(), excerpts.to_numpy(), ones, counts, sample_rows).capped(sample_rows)
    sizes = Counter(dict(zip(names, np.bincount(columns).tolist(), strict=True)))
    by_label = {name: sums[number : number + 1] for number, name in enumerate(names)}
    return Tally(np.bincount(counts.indices, minlength=features.size), sample, sizes, by_label)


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


@functools.cache
def _salts(size: int) -> np.ndarray:
    return np.random.default_rng(0).random(size)
