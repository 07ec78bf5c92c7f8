"""The `classify` command."""

import codecs
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence

import msgspec

from interests.classifier import Classification, Classifier
from interests.errors import UserError
from interests.flags import ModelPath

BLOCK_BYTES = 1 << 20
MAX_LINE_CHARACTERS = 1 << 24

log = logging.getLogger(__name__)


def classify(
    *queries: str,
    model: ModelPath,
    json: bool = False,
    explain: bool = False,
    top: int = 3,
    min_confidence: float | None = None,
    encoding: str = "utf-8",
) -> None:
    """Classify queries, a line of output for each. With none given, read them from standard input, one a line.

    Parameters
    ----------
    json
        Print JSON Lines.
    explain
        Also show the words that decided.
    top
        How many categories to list.
    min_confidence
        Abstain under this probability. The default is the model's own threshold.
    encoding
        The encoding of standard input.
    """
    classifier, encoder = Classifier(model), msgspec.json.Encoder()
    arguments = [os.fsencode(query).decode(errors="replace") for query in queries]
    for batch in [arguments] if queries else _lines(encoding):
        distinct = list(dict.fromkeys(batch))
        results = classifier.classify(distinct, explain, top=top, min_confidence=min_confidence)
        lines = list(map(encoder.encode if json else _as_text, results))
        if len(distinct) < len(batch):
            lines = list(map(dict(zip(distinct, lines, strict=True)).__getitem__, batch))
        sys.stdout.buffer.write(b"\n".join([*lines, b""]))
        sys.stdout.buffer.flush()


def _lines(encoding: str) -> Iterator[Sequence[str]]:
    """Batches of whole lines, each as soon as it has arrived, so that a pipe or a terminal is answered at once."""
    try:
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise UserError(f"There is no encoding {encoding!r}.") from None
    rest, damaged, newlines = "", 0, io.IncrementalNewlineDecoder(None, translate=True)
    for text in codecs.iterdecode(iter(lambda: os.read(sys.stdin.fileno(), BLOCK_BYTES), b""), encoding, "replace"):
        damaged += text.count("\N{REPLACEMENT CHARACTER}")
        *lines, rest = (rest + newlines.decode(text)).split("\n")
        yield lines
        if len(rest) > MAX_LINE_CHARACTERS:
            raise UserError(f"A line of the input is longer than {MAX_LINE_CHARACTERS:,} characters.")
    if last := rest + newlines.decode("", final=True):
        yield [last.removesuffix("\n")]
    if damaged:
        log.warning("%d characters of the input could not be read. If it is GBK, pass --encoding gb18030.", damaged)


def _as_text(result: Classification) -> bytes:
    """The query, its category or a dash, the probabilities, the deciding words and why it abstains, between tabs."""
    ranking = "  ".join([f"{entry.category} {entry.probability:.2f}" for entry in result.top])
    answer = "-" if result.abstained else result.parent or result.top[0].category
    line = f"{' '.join(result.query.split())}\t{answer}\t{ranking}"
    if result.words is not None:
        line += "\t" + "  ".join([f"{word.word} {word.weight:+.1f}" for word in result.words])
    return (f"{line}\t{result.reason}" if result.reason else line).encode()
