"""Add the starter to a user's own data."""

import dataclasses
import functools
from importlib.resources import files

import msgspec
import polars as pl

from interests.model.features import Features
from interests.model.text import phrases
from training.corpus.sheet import NO_CATEGORY
from training.counting.tally import Tally, tally
from training.fitting.fit import Start

OTHER = "其他"
"""The category of searches that have none. It is always excluded."""


@functools.cache
def keywords() -> list[tuple[str, str]]:
    """(category, keyword)"""
    return [(label, word) for label, line in _lines("keywords") for word in map(str.strip, line.split("/")) if word]


@functools.cache
def searches() -> list[tuple[str, str]]:
    """(category, search)"""
    return _lines("searches")


def start() -> Start:
    """Written by `benchmarks/accuracy.py --tune-starter`."""
    return msgspec.convert(
        tuple(msgspec.json.decode((files(__package__) / "tuning.json").read_bytes()).values()), Start
    )


def added_to(own: Tally, features: Features) -> Tally:
    """A word that the user's lists have is left to them. A review sheet's searches of no category join OTHER."""
    own = own.renamed(NO_CATEGORY, OTHER)
    if features.plain:
        rows = pl.DataFrame([*keywords(), *searches()], ["label", "text"], orient="row").with_columns(keyword=False)
        return own + tally([rows], features, own.sample.limit)
    taken = set(phrases(word for _, word in own.keywords))

    def free(rows: list[tuple[str, str]]) -> set[tuple[str, str]]:
        if not taken:
            return set(rows)
        return {row for row, phrase in zip(rows, phrases(text for _, text in rows), strict=True) if phrase not in taken}

    return dataclasses.replace(own, keywords=own.keywords | free(keywords()), examples=free(searches()))


def _lines(folder: str) -> list[tuple[str, str]]:
    return [
        (file.name.removesuffix(".txt"), line)
        for file in sorted((files(__package__) / folder).iterdir(), key=lambda file: file.name)
        for line in map(str.strip, file.read_text("utf-8").splitlines())
        if line and not line.startswith("#")
    ]
