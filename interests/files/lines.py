"""From a file's bytes to numbered lines, a bounded block at a time."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import charset_normalizer
import polars as pl

from interests.errors import UserError
from interests.files.paths import DamagedFile, File

HEAD_BYTES = 1 << 20
BLOCK_CHARACTERS = 2 << 20
MAX_LINE = 16 << 20
ENCODINGS = ["utf_8", "gb18030", "utf_16"]

DAMAGE = "\uffff"
"""Stands for bytes that the encoding does not allow. Unlike U+FFFD, it occurs in no real text."""
codecs.register_error("mark-damage", lambda error: (DAMAGE, error.end))


class Span(NamedTuple):
    """The lines of a file that begin within a range of its bytes."""

    start: int = 0
    end: int | None = None


WHOLE = Span()


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding, which is detected unless it is given."""
    if encoding is None:
        # The threshold is lifted because real documents are full of control characters and markup.
        matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=10)
        # Not best(): accented letters in UTF-8 are also valid GB18030, and it may prefer that reading.
        encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default="utf_8")
    try:
        return data.decode(encoding, "mark-damage").removeprefix("\ufeff"), encoding
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}. Try utf-8, gb18030, big5, utf-16 or cp1252.") from None


def garbled(text: str) -> bool:
    """Whether this is Big5 or the like, which passes for GB18030 but comes out full of private-use characters."""
    start = text[:10_000].replace("\ue5e5", "")  # Old Chinese web pages use that one as a space.
    return len(re.findall("[\ue000-\uf8ff]", start)) > 0.05 * len(start) + 2


def head(file: File, encoding: str | None) -> tuple[str, str]:
    """The first whole lines of a file, and its encoding."""
    with file.open() as stream:
        data = stream.read(HEAD_BYTES)
        if len(data) == HEAD_BYTES and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            data += stream.readline(MAX_LINE)  # Half a character at the end would rule out the true encoding.
    text, encoding = decode(data, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding


def splittable(file: File, encoding: str) -> bool:
    """Whether a reader can start in the middle of the file and find the next line."""
    return not file.compressed and codecs.lookup(encoding).name in ("utf-8", "gb18030", "gbk", "gb2312")


def read_lines(file: File, encoding: str, span: Span = WHOLE) -> Iterator[pl.DataFrame]:
    """Blocks of `line`, a number that counts from 1 in the span, and `text`, without its line end."""
    with file.open() as stream:
        source = stream if span == WHOLE else io.BufferedReader(_Range(stream, span, file.size))
        reader = io.TextIOWrapper(source, encoding, errors="mark-damage")  # type: ignore[type-var]
        count = 0
        while block := reader.read(BLOCK_CHARACTERS):
            rest = reader.readline(MAX_LINE)
            if len(rest) == MAX_LINE:
                raise DamagedFile(file, f"it has a line of more than {MAX_LINE:,} characters")
            lines = number_lines(block + rest, count + 1)
            count += len(lines)
            yield lines


def number_lines(text: str, first: int = 1) -> pl.DataFrame:
    lines = pl.Series("text", [text.removesuffix("\n")]).str.split("\n").explode()
    # Files joined with `cat` have byte-order marks in the middle too.
    numbered = lines.str.strip_prefix("\ufeff").to_frame().with_row_index("line", first)
    return numbered.cast({"line": pl.Int64})


class _Range(io.RawIOBase):
    """The bytes of a span's lines."""

    def __init__(self, stream: io.BufferedIOBase, span: Span, size: int) -> None:
        self._stream = stream
        end = self._line_start(size if span.end is None else min(span.end, size))
        self._left = end - self._line_start(min(span.start, size))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._stream.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)

    def _line_start(self, offset: int) -> int:
        """Move to the first line that begins at `offset` or later."""
        position = max(offset - 1, 0)
        self._stream.seek(position)
        while offset and (data := self._stream.read(1 << 16)):
            before, newline, _ = data.partition(b"\n")
            position += len(before) + len(newline)
            if newline:
                break
        self._stream.seek(position)
        return position
