"""The job's running totals, from its tasks' reports, and a log line for each batch."""

import logging
import time
from collections import Counter, defaultdict, deque
from typing import Any

import msgspec

from interests.profiles.keys import Keys
from interests.profiles.profile import epoch_ms
from interests.profiles.status import Status
from streaming.events.parser import FATES, FILTERED
from streaming.pipeline.worker import Report

RATE_WINDOW_SECONDS = 5
log = logging.getLogger(__name__)


class Meter:
    def __init__(self) -> None:
        # Every reason from the start: an alert on an increase misses a series' first value.
        self.status = Status(rejected=dict.fromkeys(FATES[FILTERED + 1 :], 0))
        self.batch_seconds = 0.0
        self._open: dict[int, list[Report]] = defaultdict(list)
        self._recent: deque[tuple[float, int]] = deque([(time.monotonic(), 0)])

    def add(self, reports: list[Report]) -> None:
        for report in reports:
            self.close_through(report.batch - 1)
            self._open[report.batch].append(report)

    def close_through(self, last: float) -> None:
        """Log and count the batches up to this one."""
        status = self.status
        for batch in sorted(batch for batch in self._open if batch <= last):
            reports = self._open.pop(batch)
            tally = sum((report.tally for report in reports), Counter())
            status.batches += 1
            status.batch_ms = max(report.ended for report in reports) - min(report.began for report in reports)
            self.batch_seconds += status.batch_ms / 1000
            for name, count in tally.items():
                total, _, part = name.partition(":")
                if part:
                    parts = getattr(status, total)
                    setattr(status, total, parts | {part: parts.get(part, 0) + count})  # A scrape may be reading it.
                else:
                    setattr(status, total, getattr(status, total) + count)
            log.info("batch %d: %s ms=%d model=%s", status.batches, describe(tally), status.batch_ms, status.model)

    def measure(self, lag: int) -> None:
        self.status.lag = lag
        now, recent = time.monotonic(), self._recent
        while len(recent) > 1 and now - recent[1][0] >= max(RATE_WINDOW_SECONDS, 2 * self.status.batch_ms / 1000):
            recent.popleft()
        self.status.rate = round((self.status.records - recent[0][1]) / max(now - recent[0][0], 1e-3), 1)
        recent.append((now, self.status.records))

    def publish(self, client: Any, keys: Keys) -> None:
        """The heartbeat."""
        self.status.at = epoch_ms()
        client.set(keys.status, msgspec.json.encode(self.status))


def describe(tally: Counter[str]) -> str:
    reasons = sorted(name for name in +tally if name.startswith(("rejected:", "noted:")))
    return " ".join(f"{name}={tally[name]}" for name in ("records", "counted", "abstained", *reasons))
