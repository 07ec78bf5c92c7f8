"""Which files count as one source of searches.

The files first given together form a load, and a user's searches in it are numbered by time. That number serves as
the offset, so a profile keeps one last offset for each load and not for each file.
"""

import logging
from collections.abc import Mapping, Sequence
from hashlib import blake2b

import msgspec

from interests.errors import UserError
from streaming.backfill.dividing import without_strays
from streaming.backfill.summary import LogSummary
from streaming.store.metadata import Metadata

log = logging.getLogger(__name__)


class Load(msgspec.Struct):
    files: dict[str, str]
    """A name for each digest."""
    spans: list[tuple[int, int]]


def stored(fields: Mapping[str, str]) -> dict[str, Load]:
    return {name: msgspec.json.decode(text, type=Load) for name, text in fields.items() if name.startswith("backfill:")}


def assign(summaries: Sequence[LogSummary], metadata: Metadata, accept_overlap: bool) -> dict[str, str]:
    """The load of each digest that is to be applied. A new load is stored first."""
    fields = metadata.read()
    loads, new = stored(fields), {summary.digest: summary for summary in summaries if summary.hours}
    assigned: dict[str, str] = {}
    for name, load in loads.items():
        again = [new.pop(digest) for digest in load.files if digest in new]
        if len(again) == len(load.files):
            assigned |= dict.fromkeys(load.files, name)
            if f"done:{name}" in fields:
                log.warning("These files were backfilled before. To score them anew, use `interests rebuild`.")
        elif again and f"done:{name}" in fields:
            log.info("Already counted: %s", ", ".join(summary.name for summary in again))
        elif again:
            raise UserError(f"An unfinished backfill had these files. Give them all: {', '.join(load.files.values())}")
    if not new:
        return assigned

    spans = {summary.name: _span(summary) for summary in new.values()}
    for load in [] if accept_overlap else loads.values():
        for file, (first, last) in spans.items():
            for earlier, (begin, end) in zip(load.files.values(), load.spans, strict=True):
                if first <= end and begin <= last:
                    raise UserError(
                        f"{file} covers times that the backfill of {earlier} covered, so searches in both would "
                        "count twice. To count it with other settings, use `interests rebuild`. Otherwise cut those "
                        "rows out or, if the two share no search, pass --accept-overlap."
                    )
    name = "backfill:" + blake2b("".join(sorted(new)).encode(), digest_size=8).hexdigest()
    load = Load({digest: summary.name for digest, summary in new.items()}, list(map(_span, new.values())))
    metadata.put(name, msgspec.json.encode(load).decode())
    return assigned | dict.fromkeys(new, name)


def finish(assigned: dict[str, str], metadata: Metadata) -> None:
    for name in set(assigned.values()):
        metadata.put(f"done:{name}", "")


def _span(summary: LogSummary) -> tuple[int, int]:
    """Up to its last search that is no stray, which would make the following days' logs seem to overlap."""
    first, last = summary.span or (0, 0)
    return first, summary.newest[without_strays(summary.newest) - 1][0] if summary.newest else last
