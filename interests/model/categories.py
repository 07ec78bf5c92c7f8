"""A model's categories, their parents, and the rule that turns probabilities into an answer or an abstention."""

from collections.abc import Collection, Sequence
from typing import Literal, get_args

import numpy as np

from interests.model.scoring import best

Reason = Literal["excluded", "under_threshold", "unknown"]
REASONS: tuple[Reason, ...] = get_args(Reason)
EXCLUDED, UNDER_THRESHOLD, UNKNOWN = range(-3, 0)
"""The answers that are abstentions. As indices they count from the end of `REASONS`."""


def parent_of(name: str) -> str:
    """The part before the first slash. A category of one level is its own parent."""
    return name.partition("/")[0] or name


class Taxonomy:
    """An answer is a place in `names`: first the categories, then the parents that have several of them."""

    def __init__(self, categories: Sequence[str], excluded: Collection[str] = ()) -> None:
        self.categories = tuple(categories)
        self.excluded = np.array([name in excluded for name in categories])
        children: dict[str, list[int]] = {}
        for column, name in enumerate(categories):
            if name not in excluded:
                children.setdefault(parent_of(name), []).append(column)
        # A parent of every category would be certain of every query.
        families = {parent: columns for parent, columns in children.items() if 1 < len(columns) < len(categories)}
        self.names = (*categories, *families)
        self._members = np.array([column for columns in families.values() for column in columns], int)
        self._sizes = np.array([len(columns) for columns in families.values()], int)

    def decide(self, probabilities: np.ndarray, unknown: np.ndarray, min_confidence: float) -> np.ndarray:
        """Each row's answer, or a negative number for why it has none. Excluded categories still hold their shares."""
        columns, confidence = best(probabilities)
        answers = np.where(confidence < min_confidence, UNDER_THRESHOLD, columns)
        answers[self.excluded[columns]] = EXCLUDED
        if len(self._sizes):
            rows = np.flatnonzero(answers < 0)
            parents, sureness = best(self._parent_sureness(probabilities[rows]))
            sure = sureness >= self._sureness(min_confidence, 1)
            sure &= (answers[rows] == UNDER_THRESHOLD) | (confidence[rows] < min_confidence)
            answers[rows[sure]] = len(self.categories) + parents[sure]
        answers[unknown] = UNKNOWN
        return answers

    def without_excluded(self, probabilities: np.ndarray) -> np.ndarray:
        """Hand the excluded categories' shares to the others, in place."""
        if self.excluded.any():
            probabilities += 1e-30  # The others may all have rounded to 0.
            probabilities *= ~self.excluded
            probabilities /= np.einsum("ij->i", probabilities)[:, None]
        return probabilities

    def _parent_sureness(self, probabilities: np.ndarray) -> np.ndarray:
        totals = np.add.reduceat(probabilities[:, self._members], self._sizes.cumsum() - self._sizes, axis=1)
        return self._sureness(totals, self._sizes)

    def _sureness(self, probability: np.ndarray | float, size: np.ndarray | int) -> np.ndarray:
        """0 at the share that `size` categories have by chance, and 1 at certainty. So a large parent needs more."""
        chance = size / len(self.categories)
        return np.asarray((probability - chance) / (1 - chance))
