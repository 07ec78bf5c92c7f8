"""A user's say over a fitted model's answers: pinned queries, excluded categories and the threshold."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from interests.errors import UserError
from interests.model.linear import Model, check_confidence
from interests.model.text import phrases


@dataclass(frozen=True, kw_only=True)
class Choices:
    pins: Sequence[tuple[str, str]] = ()
    """(category, query)"""
    exclude: Sequence[str] = ()
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        check_confidence(self.min_confidence)

    def check(self, categories: Collection[str]) -> None:
        for flag, names in (("--exclude", self.exclude), ("--pins", [category for category, _ in self.pins])):
            if unknown := sorted(set(names) - set(categories)):
                raise UserError(f"{flag} names {unknown[0]!r}, which is none of: {', '.join(sorted(categories))}.")
        if set(categories) <= set(self.exclude):
            raise UserError("--exclude names every category, so the model could never answer.")
        self._pinned()

    def apply(self, model: Model) -> Model:
        threshold = model.min_confidence if self.min_confidence is None else self.min_confidence
        changes = {"excluded": frozenset(self.exclude), "pins": self._pinned(), "min_confidence": threshold}
        return dataclasses.replace(model, header=msgspec.structs.replace(model.header, **changes))

    def _pinned(self) -> dict[str, str]:
        pinned: dict[str, str] = {}
        for (category, query), phrase in zip(self.pins, phrases(query for _, query in self.pins), strict=True):
            if pinned.setdefault(phrase, category) != category:
                raise UserError(f"--pins gives {query!r} to both {pinned[phrase]!r} and {category!r}.")
        return pinned
