"""Choosing the cutoff between the files and the stream, so that no stray on either side can set it.

A stray is a search whose time lies far from all the others, as a wrong clock gives.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from streaming.backfill.summary import NEWEST_KEPT, LogSummary
from streaming.store.cutoff import HOUR_MS, Cutoff, Hour, stray

SPARSER = 4
"""A file's last searches are strays if they lie this many times further apart than those before them.
Taking an ordinary search for a stray does little harm: it still counts once.
"""
FEW_STREAMED = 100


def divide(
    summaries: Sequence[LogSummary], streamed: Sequence[Hour], before: Cutoff, chosen: int | None, oldest: int
) -> tuple[Cutoff, list[int]]:
    """The new cutoff, and the epoch seconds before it that the stream has counted nevertheless.

    The cutoff never falls, and never passes the stream's start. `oldest` is that start as format 1 kept it, or 0.
    """
    newest = sorted(search for summary in summaries for search in summary.newest)[-NEWEST_KEPT:]
    if chosen is None:
        bulk = without_strays(newest)
        wanted, strays = newest[bulk - 1][0] + 1 if newest else 0, newest[bulk:]
    else:
        wanted, strays = chosen, []
    early = _early_strays(streamed, sum((summary.hours for summary in summaries), Counter()))
    starts = [hour.first for hour in streamed[early : early + 1]] + ([oldest] if oldest else [])
    if starts := [start // 1000 * 1000 for start in starts]:  # A log may have its times in whole seconds.
        wanted, strays = min(wanted, *starts), [search for search in strays if search[0] < min(starts)]
    kept = {*before.strays, *(stray(*search) for search in strays)}
    taken = [time // 1000 for hour in streamed[:early] for time in (hour.first, hour.last)]
    return Cutoff(max(wanted, before.time), tuple(sorted(kept))), taken


def without_strays(searches: Sequence[tuple[int, str]]) -> int:
    """How many of these searches, sorted by time, come before the strays. At most the last fifth are strays."""
    times = np.array([time for time, _ in reversed(searches)])
    for count in range((len(times) + 2) // 5, 0, -1):
        half = (len(times) - count) // 2
        usual_gap = (times[count] - times[count + half] + 1000) / half
        gap, mean_gap = times[count - 1] - times[count], (times[0] - times[count]) / count
        if min(gap, mean_gap) > SPARSER * usual_gap:
            return len(times) - count
    return len(times)


def _early_strays(streamed: Sequence[Hour], in_files: Counter[int]) -> int:
    """How many of the stream's first hours are strays: a few searches, among more that only the files have."""
    hours, rows = np.array(sorted(in_files.items()), np.int64).reshape(-1, 2).T
    most, so_far, shared, strays = max(FEW_STREAMED, sum(hour.searches for hour in streamed) // 100), 0, 0, 0
    for number, hour in enumerate(streamed):
        so_far, in_both = so_far + hour.searches, min(hour.searches, in_files[hour.first // HOUR_MS])
        # Only an hour's first and last time are known, so any search between them could count twice.
        if so_far > most or (in_both and hour.searches > 2 and hour.first < hour.last):
            break
        until = streamed[number + 1].first // HOUR_MS if number + 1 < len(streamed) else np.inf
        shared += in_both
        if rows[(hours >= streamed[0].first // HOUR_MS) & (hours < until)].sum() > shared:
            strays = number + 1
    return strays
