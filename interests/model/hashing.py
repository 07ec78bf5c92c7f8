"""The bucket of a term, exactly as Spark ML's HashingTF has it: MurmurHash3 x86-32 of its UTF-8 bytes, seed 42.

Hashing libraries want a string object per term, and making those costs several times the hash itself. Terms overlap in
one text, so they are hashed where they lie, all at once.
"""

import numpy as np

SEED = 42
_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], np.uint32)


def buckets(data: bytes, starts: np.ndarray, lengths: np.ndarray, size: int) -> np.ndarray:
    """The bucket, from 0 to `size` - 1, of each span of `data`."""
    block_at = np.ndarray(len(data) + 1, "<u4", data + bytes(4), strides=(1,)).copy()
    hashes = np.full(len(starts), SEED, np.uint32)
    done = 0
    unfinished = np.flatnonzero(lengths >= 4)
    while len(unfinished):
        mixed = hashes[unfinished] ^ _scramble(block_at[starts[unfinished] + done])
        hashes[unfinished] = _rotate(mixed, 13) * np.uint32(5) + np.uint32(0xE6546B64)
        done += 4
        unfinished = unfinished[lengths[unfinished] >= done + 4]
    hashes ^= _scramble(block_at[starts + (lengths & ~3)] & _TAIL_MASKS[lengths & 3])
    hashes ^= lengths.astype(np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        hashes ^= hashes >> shift
        hashes *= np.uint32(factor)
    signed = (hashes ^ (hashes >> 16)).view(np.int32)
    return signed - signed // size * size  # The non-negative modulo; NumPy divides far faster than it takes `%`.


def _scramble(blocks: np.ndarray) -> np.ndarray:
    return _rotate(blocks * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)


def _rotate(values: np.ndarray, bits: int) -> np.ndarray:
    return (values << bits) | (values >> (32 - bits))
