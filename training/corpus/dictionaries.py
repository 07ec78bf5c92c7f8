"""Input methods' dictionaries as keyword lists: a word and its pinyin on each line, or a Rime file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from interests.errors import UserError
from interests.files.lines import Span
from interests.files.paths import File
from interests.files.problems import Problems
from training.corpus.keywords import MAX_KEYWORD
from training.corpus.sources import LineSource, tidy_rows

RIME_SUFFIX = ".dict.yaml"
BINARY = {".scel": "Sogou", ".qcel": "QQ", ".qpyd": "QQ", ".bdict": "Baidu", ".bcd": "Baidu"}

_SYLLABLE = r"'?(?:[zcs]h|[b-df-hj-np-tw-z])?[aeiouvü]{1,3}(?:ng?|r)?[1-5]? ?"
_WORD_FIRST = re.compile(r"(?P<word>[一-鿿]{1,8})[\s,;]+(?P<pinyin>[a-zü' 1-5]+?)(\s+\d+|[\t,;].*)?")
_PINYIN_FIRST = re.compile(r"(?P<pinyin>[a-zü' ]+?)[\s,;]+(?P<word>[一-鿿]{1,8})(\s+\d+|[\t,;].*)?")


@dataclass(frozen=True)
class Dictionary(LineSource):
    label: str
    holds_keywords = True
    splittable = False

    def read(self, span: Span, problems: Problems) -> Iterator[pl.DataFrame]:
        text = pl.col("text")
        word = pl.coalesce(text.str.extract(r'([^\s,;"]*\p{Han}[^\s,;"]*)'), text.str.extract(r"^([^\t,;]+)"))
        for number, rows in enumerate(self.lines(span, problems)):
            if number == 0:  # Rime's YAML header ends with three dots.
                rows = rows.slice((rows["text"].index_of("...") or -1) + 1)
            rows = rows.filter(~text.str.starts_with("#"))
            title = ~text.str.contains(r"\p{Han}|[\t,;]\s*\w")
            rows = problems.drop(rows, title, "lines with no Chinese word and no pinyin", self.file, span)
            rows = rows.with_columns(text=word, label=pl.lit(self.label))
            rows = tidy_rows(rows, self.file, span, problems).unique(maintain_order=True)
            yield rows.with_columns(keyword=text.str.len_chars() <= MAX_KEYWORD)


def find(file: File, encoding: str, lines: Sequence[str]) -> Dictionary | None:
    """The file as a dictionary, if its first lines show it to be one."""
    if file.name.name.lower().endswith(RIME_SUFFIX):
        return Dictionary(file, encoding, file.name.name[: -len(RIME_SUFFIX)])
    lines = [line.replace('"', "") for line in lines[:50] if len(line) < 100]
    entries = filter(None, (_WORD_FIRST.fullmatch(line) or _PINYIN_FIRST.fullmatch(line) for line in lines))
    spelt = [entry for entry in entries if re.fullmatch(f"(?:{_SYLLABLE}){{{len(entry['word'])}}}", entry["pinyin"])]
    # Texts beside a category that is written in pinyin would repeat it.
    distinct = min(len({entry[part] for entry in spelt}) for part in ("word", "pinyin"))
    return Dictionary(file, encoding, file.name.stem) if distinct > len(lines) / 2 else None


def refuse_binary(file: File) -> None:
    if maker := BINARY.get(suffix := file.name.suffix.lower()):
        raise UserError(
            f"{file} is a binary dictionary of the {maker} input method ({suffix}). Convert it to text with a word on "
            "each line, for example with imewlconverter (深蓝词库转换)."
        )
