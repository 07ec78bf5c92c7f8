"""Paging, retries and search-as-you-type send one search many times. Only the first counts.

A search is a repeat if it begins with the text of the user's previous answered search in the same source, has the same
best category, and comes within the window. A profile keeps only a fingerprint of that previous search.
"""

from hashlib import shake_128
from string import ascii_lowercase

import numpy as np
import pyarrow.compute as pc

from streaming.pipeline.arrays import spans
from streaming.pipeline.scores import ScoredQueries

LONGEST = 255
"""Only this many bytes of a query are compared."""
_FACTORS = np.frombuffer(shake_128(b"fingerprint").digest(4 * LONGEST), "<u4") | np.uint32(1)
_PINYIN = ascii_lowercase + "'"
_IS_PINYIN = np.isin(np.arange(256), list(_PINYIN.encode()))


def fingerprints(scored: ScoredQueries, queries: np.ndarray, most: np.ndarray | None = None) -> np.ndarray:
    """For each query: a 24-bit hash of its text and category, then that text's length in 8 bits.

    The text is the first `most` bytes. By default it is all but any pinyin still being typed, as in 猫粮tui.
    """
    _, offsets, data = scored.texts.buffers()
    bounds, octets = np.frombuffer(offsets, np.int32)[scored.texts.offset :], np.frombuffer(data, np.uint8)
    starts, ends = bounds[queries], bounds[queries + 1]
    if most is None and len(rows := np.flatnonzero(_IS_PINYIN[octets[ends - 1]])):
        typed = pc.utf8_rtrim(scored.texts.take(queries[rows]), _PINYIN)
        cut = starts[rows] + pc.binary_length(typed).to_numpy()
        ends[rows] = np.where((cut > starts[rows]) & (octets[cut - 1] > 127), cut, ends[rows])
    lengths = np.minimum(ends - starts, LONGEST if most is None else most)
    positions = spans(starts, lengths)
    terms = octets[positions] * _FACTORS[positions - starts.repeat(lengths)]
    hashes = np.add.reduceat(terms, lengths.cumsum() - lengths, dtype=np.uint32) + scored.best_hash[queries]
    return hashes & np.uint32(0xFFFFFF00) | lengths.astype(np.uint32)


def find_repeats(
    scored: ScoredQueries,
    queries: np.ndarray,
    seconds: np.ndarray,
    firsts: np.ndarray,
    stored_seconds: np.ndarray,
    stored_fingerprints: np.ndarray,
    window: float,
) -> np.ndarray:
    """Which searches are repeats. Each follows the one before it, but those at `firsts` follow a stored one."""
    before = np.concatenate([seconds[:1], seconds[:-1]])
    before[firsts] = stored_seconds
    repeats = np.abs(seconds - before) <= window
    if len(near := np.flatnonzero(repeats)):
        previous = np.zeros(len(queries), np.uint32)
        previous[near] = fingerprints(scored, queries[near - 1])
        previous[firsts] = stored_fingerprints
        lengths = (previous[near] & 0xFF).astype(np.int32)
        repeats[near] = fingerprints(scored, queries[near], np.maximum(lengths, 1)) == previous[near]
    return repeats
