"""Carries our errors from a task to the driver, where Spark delivers only the text of a trace."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from interests.errors import EngineError, RetryableError, UserError

_KINDS: dict[str, type[Exception]] = {"retryable": RetryableError, "user": UserError}


@contextmanager
def tagged() -> Iterator[None]:
    """Around a task's work."""
    try:
        yield
    except (RetryableError, UserError) as error:
        kind = next(name for name, base in _KINDS.items() if isinstance(error, base))
        raise RuntimeError(f"<{kind} error>{error}</{kind} error>") from None


def cause_of(failure: Exception | None) -> Exception:
    """The error that was `tagged`, or else the first lines of the trace."""
    text = str(failure or "the query was stopped")
    if ours := re.search(r"<(retryable|user) error>(.*?)</\1 error>", text, re.DOTALL):
        return _KINDS[ours[1]](ours[2])
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(("\t", "  "))]
    return EngineError(" ".join(lines[:4])[:1000])
