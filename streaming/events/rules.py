"""Which users and queries are usable, and which events `--only` keeps. Records and log rows share these rules."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streaming.events.outcomes import MAX_QUERY_CHARS, MAX_USER_BYTES, Outcome
from streaming.events.settings import EventSettings

BLANKS = ("", "-")
"""Web servers log `-` for a value that is absent."""
_SPACES = [character.encode() for character in map(chr, range(0x3001)) if character.isspace()]


class Rules:
    def __init__(self, settings: EventSettings) -> None:
        self._blanks = _Words(BLANKS)
        self._nobody = _Words([*BLANKS, *map(str.strip, settings.placeholder_ids)])
        self._wanted = {path: pa.array(values, pa.string()) for path, values in settings.wanted.items()}

    def filtered(self, columns: Mapping[str, pa.Array]) -> np.ndarray:
        """Where `--only`, which must be set, leaves an event out. The columns hold text, by path."""
        return ~np.all([pc.is_in(columns[path], values) for path, values in self._wanted.items()], axis=0)

    def first_user(self, columns: Sequence[pa.Array]) -> pa.Array:
        """The first id that names somebody; else any that is present."""
        users = columns[-1]
        for earlier in reversed(columns[:-1]):
            users = pc.if_else(self._names_nobody(earlier), pc.coalesce(users, earlier), earlier)
        return users

    def check(self, users: pa.Array, queries: pa.Array, outcomes: np.ndarray) -> None:
        """Rule out the events whose user or query is unusable."""
        users, queries = (texts.fill_null("") if texts.null_count else texts for texts in (users, queries))
        rule_out(outcomes, Outcome.NO_USER, self._nobody.among(users))
        rule_out(outcomes, Outcome.EMPTY_QUERY, self._blanks.among(queries))
        rule_out(outcomes, Outcome.TOO_LARGE, pc.binary_length(users).to_numpy() > MAX_USER_BYTES)
        if pc.binary_length(queries).to_numpy().max(initial=0) > MAX_QUERY_CHARS:
            rule_out(outcomes, Outcome.TOO_LARGE, pc.utf8_length(queries).to_numpy() > MAX_QUERY_CHARS)

    def _names_nobody(self, users: pa.Array) -> np.ndarray:
        return self._nobody.among(users.fill_null(""))


def rule_out(outcomes: np.ndarray, outcome: Outcome, where: np.ndarray) -> None:
    """An event keeps the first reason found against it."""
    if where.any():
        outcomes[where & (outcomes == 0)] = outcome


class _Words:
    """Finds the texts that are one of these words, whatever their ASCII case and the spaces around them."""

    def __init__(self, words: Iterable[str]) -> None:
        self._words = pc.ascii_lower(pa.array(words, pa.string()))
        # Nearly all texts are ruled out by their first and last bytes, at a fifth of the cost.
        self._possible = np.zeros((256, 256), bool)
        space_firsts, space_lasts = ([space[at] for space in _SPACES] for at in (0, -1))
        for word in map(str.encode, filter(None, self._words.to_pylist())):
            for first in (word[0], word.upper()[0]):
                self._possible[first, [word[-1], word.upper()[-1], *space_lasts]] = True
        self._possible[space_firsts] = True

    def among(self, texts: pa.Array) -> np.ndarray:
        """No text is null."""
        texts = texts if texts.type == pa.string() else texts.cast(pa.string())
        _, offsets, data = texts.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
        octets = np.frombuffer(data or b" ", np.uint8)
        first, last = octets.take(bounds[:-1], mode="clip"), octets.take(bounds[1:] - 1, mode="clip")
        found = self._possible.take(first.astype(np.intp) << 8 | last) | (bounds[1:] == bounds[:-1])
        if len(rows := found.nonzero()[0]):
            found[rows] = pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(texts.take(rows))), self._words)
        return found


def as_texts(values: list[Any], is_id: bool) -> tuple[pa.Array, np.ndarray | None]:
    """The values as strings, and where one is no text. Those become empty."""
    with suppress(pa.ArrowException, UnicodeError):
        return pa.array(values, pa.string()), None
    if is_id and set(map(type, values)) <= {int, type(None)}:
        with suppress(OverflowError):
            return pa.array(values, pa.int64()).cast(pa.string()), None
    texts = [as_text(value, is_id) for value in values]
    wrong = np.array([text is None and value is not None for text, value in zip(texts, values, strict=True)])
    return pc.if_else(wrong, "", pa.array(texts, pa.string())), wrong


def as_text(value: Any, is_id: bool) -> str | None:
    """None for a value that is no text. An id may also be a whole number."""
    with suppress(ValueError):  # Half a surrogate pair, bytes that are no UTF-8, or thousands of digits.
        if isinstance(value, (str, bytes)):
            return (value.encode() if isinstance(value, str) else value).decode()
        if is_id and type(value) in (int, UUID, Decimal):  # Avro has the last two.
            return str(value)
    return None


def spelled(values: list[Any]) -> pa.Array:
    """Values as `--only` spells them: text bare, and a number, `true`, `false` or `null` as in JSON."""
    texts, wrong = as_texts(values, is_id=True)
    if wrong is not None and wrong.any():
        pairs = zip(values, texts.to_pylist(), wrong, strict=True)
        others = [
            str(value).lower() if type(value) in (bool, float) else "\0" if odd else text for value, text, odd in pairs
        ]
        texts = pa.array(others, pa.string())
    return texts.fill_null("null") if texts.null_count else texts
