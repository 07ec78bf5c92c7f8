"""Replacing the live profiles with the rebuilt ones, user by user, while the stream goes on.

A rebuilt profile may replace a live one once the rebuild has read every record that the live one has counted. It
carries its own last offsets, so a stream that is behind adds nothing to it twice.
"""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from interests.errors import UserError
from interests.profiles.keys import Keys
from interests.profiles.profile import TOMBSTONE_TTL_MS, epoch_ms
from interests.profiles.values import read_values, scan_users
from streaming.driver.run import Run
from streaming.pipeline.decoding import ProfileDecoder
from streaming.pipeline.state import source_id
from streaming.pipeline.writer import ProfileWriter
from streaming.store.metadata import HISTORY, LISTS, Metadata
from streaming.store.progress import EPOCH, NEWEST, Progress
from streaming.store.transaction import Transaction

AT_ONCE = 2_000
PAUSE_SECONDS = 10
"""The stream goes on by itself after this long, if the rebuild is killed while it holds the stream."""
LOGS = "logs"
"""A source that is at offset 1 once the rebuild's logs are counted."""
_DELETED = 1  # As an expiry.

log = logging.getLogger(__name__)


class Swap:
    """For one run of the rebuild's own stream. A new run begins again, which does no harm."""

    def __init__(self, run: Run, live: Keys, rebuild: str, origins: dict[str, int]) -> None:
        self._run, self._live, self._rebuild, self._origins = run, live, rebuild, origins
        self._client, self._rebuilt = run.writer.store.client, run.writer.config.keys
        self._decoder = ProfileDecoder(run.writer.config.lists)
        self.replaced = self.removed = 0

    def steps(self) -> Iterator[None]:
        """The caller keeps the run going between steps."""
        run, held = self._run, self._run.writer.store.begin([LOGS])
        sources = [partition.source for partition in run.partitions]
        covered = {source: run.reached[source] for source in sources}
        covered |= {
            NEWEST + source: Progress(self._client, self._rebuilt).applied(NEWEST + source) or 0 for source in sources
        }
        if Metadata(self._client, self._live).read().get("rebuild", self._rebuild) != self._rebuild:
            raise UserError("Another rebuild has begun, and takes over from this one.")
        if min(held.applied[LOGS]) < 1:
            raise UserError("Redis has lost part of this rebuild. Run it again.")
        writer = self._take_over()
        transaction = writer.store.begin()

        def replace_all(batches: Iterable[list[str]], behind: list[str]) -> Iterator[None]:
            for users in batches:
                behind += self._replace(writer, transaction, held, users)
                yield

        behind: list[str] = []
        only_live = (self._without_rebuilt(users) for users in scan_users(self._client, self._live, AT_ONCE))
        yield from replace_all(chain(scan_users(self._client, self._rebuilt, AT_ONCE), only_live), behind)
        # Users who searched a moment ago are tried again. For the busiest, the stream must wait for the rebuild.
        before = float("inf")
        while users := sorted(set(behind)):
            stuck, before, behind = len(users) > before / 2, len(users), []
            began = time.monotonic()
            while time.monotonic() < began + 0.3:
                if stuck:
                    writer.store.pause_workers(PAUSE_SECONDS)
                time.sleep(0.05)
                yield
            yield from replace_all((users[start : start + AT_ONCE] for start in range(0, len(users), AT_ONCE)), behind)
        writer.store.pause_workers(0)
        held.commit({})
        transaction.commit(covered)
        writer.close()

    def _take_over(self) -> ProfileWriter:
        """Give the live prefix the rebuild's settings and history, and stop each write begun with the old ones."""
        config, live = self._run.writer.config, Metadata(self._client, self._live)
        old, new = live.read(), Metadata(self._client, self._rebuilt).read()
        fields = {name: value for name, value in new.items() if name.startswith((*HISTORY, *LISTS, "settings"))}
        fields |= {"epoch": self._rebuild, "rebuild": self._rebuild, "replacing": ""}
        fields |= {f"origin:{source}": str(first) for source, first in self._origins.items()}
        live.replace(fields, [name for name in old if name.startswith(HISTORY) and name not in fields])
        hours = self._client.hgetall(self._rebuilt.hours)
        self._client.delete(self._live.hours)
        if hours:
            self._client.hset(self._live.hours, mapping=hours)
        epoch = int(self._rebuild)
        progress_keys = Progress(self._client, self._live).settle({EPOCH: epoch}, {})
        lists = live.stored_lists()
        return ProfileWriter(replace(config, keys=self._live, lists=lists, progress_keys=progress_keys, epoch=epoch))

    def _without_rebuilt(self, users: list[str]) -> list[str]:
        rebuilt = read_values(self._client, list(map(self._rebuilt.user, users)))
        return [user for user, value in zip(users, rebuilt, strict=True) if value is None]

    def _replace(
        self, writer: ProfileWriter, transaction: Transaction, held: Transaction, users: list[str]
    ) -> list[str]:
        """Returns the users whose live profile is ahead of the rebuild."""
        if not users:
            return []
        reached = sorted((source_id(p.source), self._run.reached[p.source]) for p in self._run.partitions)
        sources, offsets = np.array(reached).T  # Taken first: the values read next hold at least this much.
        values: list[bytes | None] = [None] * len(users)
        for stored in held.attempts(list(map(self._rebuilt.user, users))):
            for row, value in zip(stored.rows.tolist(), stored.values, strict=True):
                values[row] = value
        new = self._decoder.decode(values).profiles
        expiries = np.where(new.searches > 0, writer.expiry(new.received), epoch_ms() + TOMBSTONE_TTL_MS)
        alive = (new.searches > 0) & (expiries > epoch_ms())
        exists = np.array([value is not None for value in values])

        keys, ahead, changed = list(map(self._live.user, users)), *np.zeros((2, len(users)), bool)
        for stored in transaction.attempts(keys):
            (old, foreign, _), rows = writer.decode(stored, keys), stored.rows
            self._run.check_partitions()  # So an offset from any other source is an old topic's or a backfill's.
            place = sources.searchsorted(old.last.source) % len(sources)
            newer = (sources[place] == old.last.source) & (old.last.offset >= offsets[place])
            if newer.any():  # An offset past a log's end is from records that Kafka has lost, and is never reached.
                ends = self._run.log_ends()
                newer &= old.last.offset < np.array([ends[name] for name in sorted(ends, key=source_id)])[place]
            ahead[rows] = np.bincount(old.last.row[newer], minlength=len(rows)) > 0
            # A profile stays if it began after an erasure that the rebuild does not know yet.
            due = ~ahead[rows] & (old.erased_at() <= new.erased_at()[rows]) & ((old.searches > 0) | alive[rows])
            due[foreign] = False
            changed[rows], places = due, np.flatnonzero(due)
            replacements = [values[row] or b"" for row in rows[places].tolist()]
            stored.replace(places, replacements, np.where(exists, expiries, _DELETED)[rows[places]])
        self.replaced += int((changed & alive).sum())
        self.removed += int((changed & ~alive).sum())
        return [users[row] for row in np.flatnonzero(ahead).tolist()]
