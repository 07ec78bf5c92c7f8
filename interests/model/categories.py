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
            rows = np.flatnonzero(confidence < min_confidence)
            parents, sureness = self.best_parents(probabilities[rows])
            answers[rows] = np.where(sureness < min_confidence, answers[rows], parents)
        answers[unknown] = UNKNOWN
        return answers

    def named(self, answers: np.ndarray) -> list[str | None]:
        """None for each abstention."""
        return np.array([*self.names, *[None] * len(REASONS)], object)[answers].tolist()

    def without_excluded(self, probabilities: np.ndarray) -> np.ndarray:
        """Hand the excluded categories' shares to the others, in place."""
        if self.excluded.any():
            probabilities += 1e-30  # The others may all have rounded to 0.
            probabilities *= ~self.excluded
            probabilities /= np.einsum("ij->i", probabilities)[:, None]
        return probabilities

    def best_parents(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's best parent, and its confidence on the scale of one category's.

        A parent of half the categories holds 0.5 by chance. So its total counts by how far it is from chance to 1.
        """
        if not len(self._sizes):
            return np.zeros(len(probabilities), int), np.full(len(probabilities), -1.0)
        totals = np.add.reduceat(probabilities[:, self._members], self._sizes.cumsum() - self._sizes, axis=1)
        count = len(self.categories)
        parents, gain = best((totals * count - self._sizes) / (count - self._sizes))
        return count + parents, (1 + gain * (count - 1)) / count
