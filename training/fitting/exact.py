"""The texts that a model looks up instead of scoring: labelled searches, keywords and example searches."""

from collections.abc import Sequence

import numpy as np


def exact_table(sources: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Sorted keys and their columns, from sources of (keys, columns), the most trusted first.

    The first source that has a text decides. If it gives the text several categories, one needs over half of the votes,
    or the text is scored like any other.
    """
    keys, columns = (np.concatenate(parts) for parts in zip(*(_votes(*source) for source in sources), strict=True))
    keys, firsts = np.unique(keys, return_index=True)
    kept = (columns[firsts] >= 0) & (keys > 0)
    return keys[kept], columns[firsts][kept].astype(np.int16)


def _votes(keys: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct key, and the column of over half of its rows or else -1."""
    order = np.argsort(keys)
    distinct, firsts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    groups = np.arange(len(distinct)).repeat(sizes)
    columns = np.sort(groups << 16 | columns[order]) & 0xFFFF
    medians = columns[firsts + sizes // 2]  # A majority, if there is one, holds the middle place.
    agreeing = np.bincount(groups, columns == medians[groups], len(distinct))
    return distinct, np.where(2 * agreeing > sizes, medians, -1)
