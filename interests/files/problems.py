"""What could not be read: counted by reason, with the first few of each named."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from interests.files.lines import DAMAGE, Span

NAMED = 5
EXCERPT = 60

log = logging.getLogger(__name__)


class Example(NamedTuple):
    source: str
    start: int
    line: int | None
    """Counted from the byte `start`: a task that reads the middle of a file cannot know the absolute line number."""
    excerpt: str


@dataclass
class Problems:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Example]] = field(default_factory=dict)
    span_lines: dict[tuple[str, int], int] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return self.counts.total()

    def add_file(self, reason: str, source: object, detail: str = "") -> None:
        self._add(reason, 1, [Example(str(source), 0, None, detail)])

    def drop(
        self, rows: pl.DataFrame, bad: pl.Expr, reason: str, source: object, span: Span, shown: str = "text"
    ) -> pl.DataFrame:
        """The rows that are not `bad`. The others are counted, and named by their `line` and their column `shown`."""
        mask = rows.select(bad.fill_null(False)).to_series()
        if not mask.any():
            return rows
        first = rows.filter(mask).head(NAMED).select("line", pl.col(shown).fill_null("").str.head(EXCERPT))
        examples = [Example(str(source), span.start, line, text.replace(DAMAGE, "�")) for line, text in first.rows()]
        self._add(reason, int(mask.sum()), examples)
        return rows.filter(~mask)

    def merge(self, other: "Problems") -> None:
        for reason, count in other.counts.items():
            self._add(reason, count, other.examples[reason])
        self.span_lines |= other.span_lines

    def describe(self) -> list[str]:
        """A line for each reason."""
        return [
            f"{reason}: {count:,} ({'; '.join(map(self._name, self.examples[reason]))}{'; …' * (count > NAMED)})"
            for reason, count in self.counts.most_common()
        ]

    def log(self) -> None:
        for line in self.describe():
            log.warning("Left out, %s", line)

    def _add(self, reason: str, count: int, examples: list[Example]) -> None:
        self.counts[reason] += count
        self.examples[reason] = [*self.examples.get(reason, []), *examples][:NAMED]

    def _name(self, example: Example) -> str:
        place = example.source
        if example.line is not None:
            earlier = (n for (source, start), n in self.span_lines.items() if source == place and start < example.start)
            place += f" line {example.line + sum(earlier)}"
        return f"{place} {example.excerpt!r}" if example.excerpt else place
