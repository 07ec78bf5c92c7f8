"""Keyword lists as people type them."""

import re
from collections.abc import Sequence

import polars as pl

MAX_KEYWORD = 40
"""A longer entry is a sentence: it trains as a text, but does not join the segmenter's dictionary."""
WORD_LIKE = 8

COMMENT = r"^#(\s|#|$)"
HEADING = r"^([^:：\t,，、。;；]{1,40})[:：]"
NO_HEADING = r"^[^:：]*(://|[:：]\s*\d+\s*$)"  # A URL, or a word and its count.
SEPARATORS = r"[/／、,，;；|\t]"

_NUMBER = r"\d+(?:\.\d+)?"
_END = r"\s*(?:[/／、,，;；|]|$)"
_COUNT = rf"(?:\s*[\t,，:：]\s*{_NUMBER}|\s*[(（]{_NUMBER}[)）]){_END}"
_SPACED_COUNT = rf"\s+{_NUMBER}{_END}"


def split(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each distinct keyword of each `label`, without the counts."""
    text = pl.col("text")
    # `TCP/IP<TAB>80` is one word: where each line has a count of its own, the line is the entry.
    alone = text.str.extract(r"^([^\t]+)\t\s*\d[^\t]*$")
    listed = text.str.replace_all(_COUNT, "/")
    # A number after a space is a count if it follows Chinese, or if most entries have one. `iphone 15` stays whole.
    listed = listed.str.replace_all(rf"(\p{{Han}}){_SPACED_COUNT}", "$1/")
    spaced = rows["text"].str.count_matches(_SPACED_COUNT).sum()
    if spaced > rows["text"].str.count_matches(rf"[^\s/／、,，;；|]{_END}").sum() / 2:
        listed = listed.str.replace_all(_SPACED_COUNT, "/")
    for _ in range(2):  # Matches cannot overlap, so `猫 狗 鱼` takes two rounds.
        listed = listed.str.replace_all(r"(\p{Han})\s+(\p{Han})", "$1/$2")
    entries = pl.coalesce(alone, listed.str.replace_all(SEPARATORS, "\n")).str.split("\n")
    words = rows.select("label", text=entries).explode("text").with_columns(text.str.strip_chars(' \u3000\xa0"。'))
    words = words.filter(text.str.contains(r"\w")).unique(maintain_order=True)
    return words.with_columns(keyword=text.str.len_chars() <= MAX_KEYWORD)


def headings(lines: Sequence[str]) -> list[bool]:
    return [bool(re.match(HEADING, line)) and not re.match(NO_HEADING, line) for line in lines]


def under_headings(lines: Sequence[str]) -> bool:
    """Whether the lines name their categories. One title with a colon, in a list of titles, does not."""
    named = headings(lines)
    rests = [re.sub(HEADING, "", line).strip() for line, name in zip(lines[:3], named, strict=False) if name]
    opens_list = any(not rest or re.search(SEPARATORS, rest) for rest in rests)
    return sum(named) >= 0.9 * len(lines) or (opens_list and (sum(named) > 1 or named[0]) and word_like(lines))


def word_like(lines: Sequence[str]) -> bool:
    """Whether lines hold words and short phrases rather than sentences."""
    entries = [entry for line in lines for entry in re.split(f"{SEPARATORS}|[:：]", line) if entry.strip()]
    # An alphabetic word says about as much as two Han characters.
    lengths = sorted(
        len(re.sub(r"[A-Za-zÀ-ɏ'-]+", "xx", re.sub(r"\d", "", entry)).replace(" ", "")) for entry in entries
    )
    lengths = [length for length in lengths if length]
    sentences = sum("。" in line[:-1] for line in lines)
    return bool(lengths) and lengths[len(lengths) // 2] <= WORD_LIKE and sentences <= len(lines) / 10
