"""From texts to hashed term counts: the one feature function of training and serving."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from interests.model import hashing
from interests.model.text import Segmenter, cutter, fold, join

if TYPE_CHECKING:
    from scipy import sparse

PLAIN_SIZE = 2**18
CHUNK_CHARACTERS = 64_000  # Keeps a chunk's arrays in the processor's cache, and memory flat.
STEM = 4

_SPACE, _PUNCTUATION, _LETTER, _HAN = range(4)


class Terms(NamedTuple):
    """Every occurrence of a term, as a span of `text`: first the words, in reading order, then the punctuation."""

    text: str
    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    words: int
    punctuation: int

    def word_spans(self, punctuation: bool = False) -> Iterator[tuple[int, int, int]]:
        """The row, start and end of each word, and then of the punctuation."""
        count = self.words + punctuation * self.punctuation
        return zip(*(column[:count].tolist() for column in (self.rows, self.starts, self.ends)), strict=True)

    def hashes(self) -> np.ndarray:
        data = self.text.encode()
        # Where each character starts: at every byte that does not continue one.
        offsets = np.flatnonzero((np.frombuffer(data + b"\0", np.uint8) & 0xC0) != 0x80)
        starts = offsets[self.starts]
        return hashing.murmur(data, starts, offsets[self.ends] - starts)


class SparseRows(NamedTuple):
    """The three arrays of a SciPy CSR matrix, which may stand in for it. SciPy takes long to import and to set up."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def matrix(self, width: int) -> "sparse.csr_array":
        from scipy import sparse

        return sparse.csr_array(tuple(self), (len(self.indptr) - 1, width))


class Features(msgspec.Struct, frozen=True, kw_only=True):
    """How text becomes terms. A model carries its own, so serving cannot differ from training."""

    plain: bool = False
    """The textbook's terms: the words as written, punctuation too, with no folding and no n-grams."""
    size: int = 2**20
    segmenter: Segmenter = "rjieba"
    user_words: tuple[str, ...] = ()
    stop_words: frozenset[str] = frozenset()
    punctuation: bool = msgspec.field(default=False, name="marks")
    """Punctuation and symbols that touch a Han character count as characters, so that 《 can speak for a title."""
    punctuation_from: int = 0
    """Only in a text of this many characters. Searches use punctuation otherwise than the titles that taught it."""

    def counts(self, texts: Sequence[str], signatures: np.ndarray | None = None) -> "sparse.csr_array":
        """How often each bucket occurs in each text: float32, a row per text, with ascending indices."""
        from scipy import sparse

        parts = []
        for chunk in chunks(texts):
            terms = self.terms(texts[chunk])
            parts.append(self.count(terms, self.buckets(terms, signatures), chunk.stop - chunk.start).matrix(self.size))
        return sparse.vstack(parts, format="csr") if parts else sparse.csr_array((0, self.size), dtype=np.float32)

    def words(self, texts: Sequence[str]) -> list[list[str]]:
        """The words of each text, in order, without its n-grams."""
        terms = self.terms(texts)
        words: list[list[str]] = [[] for _ in texts]
        for row, start, end in terms.word_spans():
            words[row].append(terms.text[start:end])
        return words

    def terms(self, texts: Sequence[str]) -> Terms:
        """The words, each Han character, each pair of Han characters, and the stem of each longer alphabetic word."""
        text = join(texts) if self.plain else fold(texts)
        codes = _code_points(text)
        rows = (codes == ord("\n")).cumsum()
        kinds = _kinds().take(codes, mode="clip")
        pieces = cutter(self.segmenter, self.user_words)(text)
        lengths = np.fromiter(map(len, pieces), np.intp, len(pieces))
        ends = lengths.cumsum()
        starts = ends - lengths
        if self.stop_words:
            stopped = np.fromiter(map(self.stop_words.__contains__, pieces), bool, len(pieces))
            kinds[stopped.repeat(lengths)] = _SPACE
        least = _PUNCTUATION if self.plain else _LETTER
        kept = (np.maximum(kinds[starts], kinds[ends - 1]) >= least).nonzero()[0]
        starts, ends = starts[kept], ends[kept]
        punctuation = kept[:0]
        if not self.plain:
            han = kinds == _HAN
            stems, singles = starts[(ends - starts > STEM) & ~han[starts]], han.nonzero()[0]
            if self.punctuation:
                padded = np.concatenate([[False], han, [False]])
                spelt = (kinds == _PUNCTUATION) & (codes != ord("+"))  # In a search log, that is a space.
                punctuation = (spelt & (padded[:-2] | padded[2:])).nonzero()[0]
            if len(punctuation):
                text_lengths = np.bincount(rows[codes != ord("\n")])
                punctuation = punctuation[text_lengths[rows[punctuation]] >= self.punctuation_from]
                han[punctuation] = True
            pairs = (han[:-1] & han[1:]).nonzero()[0]
            starts = np.concatenate([starts, punctuation, singles, pairs, stems])
            ends = np.concatenate([ends, punctuation + 1, singles + 1, pairs + 2, stems + STEM])
        return Terms(text, rows[starts], starts, ends, len(kept), len(punctuation))

    def buckets(self, terms: Terms, signatures: np.ndarray | None = None) -> np.ndarray:
        """Each term's bucket. The terms are also added to `signatures`, which has an entry for every bucket."""
        hashes = terms.hashes()
        buckets = hashing.to_buckets(hashes, self.size)
        if signatures is not None:
            own = hashing.signatures(hashes)
            new = np.flatnonzero(own & ~signatures.take(buckets))
            np.bitwise_or.at(signatures, buckets[new], own[new])
        return buckets

    def count(self, terms: Terms, buckets: np.ndarray, rows: int) -> SparseRows:
        """Beside n-grams a word counts twice, as it says more than characters that merely stand together."""
        keys = terms.rows << 32 | buckets
        if not self.plain:
            keys = np.concatenate([keys, keys[: terms.words]])
        keys.sort()
        changes = np.ones(len(keys) + 1, bool)
        changes[1:-1] = keys[1:] != keys[:-1]
        firsts = changes.nonzero()[0]
        keys = keys[firsts[:-1]]
        bounds = keys.searchsorted(np.arange(rows + 1) << 32).astype(np.int32)
        return SparseRows((firsts[1:] - firsts[:-1]).astype(np.float32), keys.astype(np.int32), bounds)

    def frequencies(self, counts: SparseRows) -> np.ndarray:
        """The TF of each entry of `counts`. A term's second occurrence says less than its first."""
        return counts.data if self.plain else np.sqrt(counts.data)


def inverse_document_frequency(frequencies: np.ndarray, documents: float) -> np.ndarray:
    """Spark's IDF."""
    return np.log((documents + 1) / (frequencies + 1))


def chunks(texts: Sequence[str], most: int | None = None) -> Iterator[slice]:
    """Runs of texts with about CHUNK_CHARACTERS in each, or `most` if that is fewer."""
    size = min(CHUNK_CHARACTERS, most or CHUNK_CHARACTERS)
    if 0 < len(texts) < 100 and sum(map(len, texts)) < size:  # A few queries: spare the array calls.
        return iter([slice(0, len(texts))])
    ends = (np.fromiter(map(len, texts), np.intp, len(texts)) + 1).cumsum()
    firsts = np.flatnonzero(np.diff(ends // size, prepend=-1)).tolist()
    return itertools.starmap(slice, itertools.pairwise([*firsts, len(texts)]))


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


@functools.cache
def _kinds() -> np.ndarray:
    """The kind of each code point, up to the last Han plane and one beyond, which stands for all the rest."""
    characters = np.arange(0x40001, dtype=np.uint32).view("U1")
    kinds = np.full(len(characters), _PUNCTUATION, np.uint8)
    kinds[np.strings.isspace(characters)] = _SPACE
    kinds[np.strings.isalnum(characters)] = _LETTER
    kinds[0x3400:0x4DC0] = kinds[0x4E00:0xA000] = kinds[0x20000:0x40000] = _HAN
    return kinds
