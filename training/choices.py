"""What a user can choose about a model, and what each choice does to the features and to the fitted model."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.resources import files

import msgspec

from interests.errors import UserError
from interests.features import PLAIN_SIZE, Features
from interests.model import Model
from interests.text import Segmenter, phrases

MAX_WORD_CHARACTERS = 40


@dataclass(frozen=True, kw_only=True)
class Choices:
    plain: bool = False
    segmenter: Segmenter = "rjieba"
    user_words: Sequence[str] = ()
    stop_words: Sequence[str] = ()
    pins: Sequence[tuple[str, str]] = ()
    """(category, query)"""
    exclude: Sequence[str] = ()
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise UserError("--min-confidence must be between 0 and 1.")

    def features(self, keywords: Sequence[str]) -> Features:
        """Keywords join the segmenter's dictionary, as do stop words, which must be cut whole to be found."""
        spelt = list if self.plain else phrases
        listed, stopped = set(spelt([*keywords, *self.user_words])), set(spelt(self.stop_words))
        words = tuple(sorted(word for word in listed | stopped if 1 < len(word) <= MAX_WORD_CHARACTERS))
        if keywords and not self.plain:
            stopped |= _common_words() - listed
        features = Features(segmenter=self.segmenter, user_words=words, stop_words=frozenset(stopped))
        return msgspec.structs.replace(features, plain=True, size=PLAIN_SIZE) if self.plain else features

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


def _common_words() -> set[str]:
    lines = (files("training") / "common_words.txt").read_text("utf-8").splitlines()
    return {word for line in lines if not line.startswith("#") for word in line.split()}
