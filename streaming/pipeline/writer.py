"""Searches in, profiles written: score, read, merge, write. The stream, the backfill and the rebuild share it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from interests.errors import RetryableError
from interests.model.linear import Model
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from interests.profiles.profile import TOMBSTONE_TTL_MS, epoch_ms, tombstone
from streaming.pipeline.arrays import Searches
from streaming.pipeline.decoding import Decoded, Decoder
from streaming.pipeline.encoding import Encoder
from streaming.pipeline.merge import ADDED, SEEN, merge
from streaming.pipeline.scores import ABSTAINED, ScoreCache, ScoredQueries
from streaming.pipeline.settings import ProfileSettings
from streaming.pipeline.state import source_id
from streaming.store.category_lists import CategoryLists
from streaming.store.metadata import Metadata
from streaming.store.transaction import Store, Stored, Transaction

CHUNK_ROWS = 1_000_000
USERS_PER_ROUND = 4_000  # Their arrays stay in the processor's cache, and a read is soon followed by its write.
NAMED_KEYS = 5
EXPIRED, FOREIGN = SEEN + 1, SEEN + 2
OUTCOMES = ("counted", "noted:repeat", "noted:replayed_or_erased", "noted:expired", "noted:foreign_key")


@dataclass(frozen=True)
class WriterConfig:
    """What a `ProfileWriter` is made from, in a form that can travel to workers."""

    model: Model = field(repr=False)
    lists: CategoryLists
    settings: ProfileSettings
    url: str = field(repr=False)
    password: str | None = field(repr=False)
    keys: Keys
    progress_keys: list[str]
    epoch: int = 0
    erased_at: Mapping[str, int] = field(default_factory=dict, repr=False)
    """Every erasure so far. A tombstone stops only the searches that come while it lasts."""

    def store(self) -> Store:
        # No retries: a step sent twice would look like a rollback.
        return Store(connect(self.url, self.password, retries=0), self.progress_keys, self.epoch)


class _Chunk(NamedTuple):
    keys: list[str]
    searches: Searches
    scored: ScoredQueries
    sources: np.ndarray
    outcomes: np.ndarray


class ProfileWriter:
    def __init__(self, config: WriterConfig) -> None:
        self.config, self.store, settings = config, config.store(), config.settings
        self.encoder, self._decoder = Encoder(config.lists, config.model.version, settings), Decoder(config.lists)
        self.foreign_keys: set[str] = set()
        """A few of the keys met that hold something else than a profile."""
        self._scores = ScoreCache(config.model, settings.min_confidence, config.lists.current)
        self._threads = ThreadPoolExecutor(2)  # One round is merged while another waits for Redis.
        self._erased_at = {config.keys.user(user): time for user, time in config.erased_at.items()}

    def apply(self, transaction: Transaction, chunk: pa.Table, sources: Sequence[str]) -> Counter[str]:
        """Count searches: `user`, `query`, `time`, `received` (ms), `source` (a place in `sources`) and `offset`."""
        if not len(chunk):
            return Counter()
        queries = chunk["query"].cast(pa.string()).combine_chunks().dictionary_encode()
        scored, query = self._scores.score(queries.dictionary), queries.indices.to_numpy()
        answered = np.flatnonzero(scored.best[query] != ABSTAINED)
        counts = Counter(abstained=len(chunk) - len(answered))
        if not len(answered):
            return counts

        grouped = self._by_user(chunk, query, answered, scored, sources)
        rounds = np.array_split(np.arange(len(grouped.keys)), len(grouped.keys) // USERS_PER_ROUND + 1)
        list((self._threads.map if rounds[1:] else map)(partial(self._write, transaction, grouped), rounds))
        wins = np.bincount(scored.best[grouped.searches.query[grouped.outcomes == ADDED]])
        names = self.config.model.categories
        counts.update({f"categories:{names[column]}": int(wins[column]) for column in np.flatnonzero(wins)})
        counts.update(dict(zip(OUTCOMES, np.bincount(grouped.outcomes).tolist(), strict=False)))
        return counts

    def erase(self, transaction: Transaction, erased_at: Mapping[str, int]) -> None:
        """Write tombstones, except over a profile that already began after its erasure."""
        keys, times = [self.config.keys.user(user) for user in erased_at], np.array(list(erased_at.values()))
        for stored in transaction.attempts(keys):
            old, foreign, _ = self.decode(stored, keys)
            stale = np.setdiff1d(np.flatnonzero(old.erased_at() < times[stored.rows]), foreign)
            tombstones = list(map(tombstone, times[stored.rows][stale].tolist()))
            stored.replace(stale, tombstones, np.full(len(stale), epoch_ms() + TOMBSTONE_TTL_MS))

    def decode(self, stored: Stored, keys: Sequence[str]) -> Decoded:
        decoded = self._decoder.decode(stored.values)
        if len(decoded.foreign):
            if (
                not Metadata(self.store.client, self.config.keys).stored_lists().names.keys()
                <= self.config.lists.names.keys()
            ):
                raise RetryableError("another writer has added categories")
            if len(self.foreign_keys) < NAMED_KEYS:
                self.foreign_keys.update(keys[row] for row in stored.rows[decoded.foreign[:NAMED_KEYS]])
        return decoded

    def expiry(self, received: np.ndarray) -> np.ndarray:
        """In epoch milliseconds. It is rounded down a little, so that profiles written together mostly share one."""
        ttl_ms = self.config.settings.ttl_ms
        step = min(ttl_ms // 100, 3_600_000)
        return (received * 1000 + ttl_ms) // step * step

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self.store.client.close()

    def _by_user(
        self, chunk: pa.Table, query: np.ndarray, answered: np.ndarray, scored: ScoredQueries, sources: Sequence[str]
    ) -> _Chunk:
        users = chunk["user"].combine_chunks()
        users = (users if len(answered) == len(users) else users.take(answered)).dictionary_encode()
        source = chunk["source"].to_numpy()[answered]
        present, place = np.flatnonzero(np.bincount(source)), np.zeros(len(sources), np.intp)
        ids, place[present] = np.unique([source_id(sources[one]) for one in present.tolist()], return_inverse=True)
        # A plain sort of packed keys is several times faster than a stable argsort.
        source_bits, row_bits = len(ids).bit_length(), len(chunk).bit_length()
        packed = np.sort(
            (users.indices.to_numpy().astype(np.int64) << source_bits | place[source]) << row_bits | answered
        )
        order, cell = packed & (1 << row_bits) - 1, packed >> row_bits
        time, received, offset = (chunk[name].to_numpy()[order] for name in ("time", "received", "offset"))
        source = cell & (1 << source_bits) - 1
        searches = Searches(cell >> source_bits, query[order], time, received // 1000, source, offset)
        keys = pc.utf8_replace_slice(users.dictionary, 0, 0, self.config.keys.users).to_pylist()
        return _Chunk(keys, searches, scored, ids, np.empty(len(order), np.uint8))

    def _write(self, transaction: Transaction, chunk: _Chunk, users: np.ndarray) -> None:
        """One round."""
        keys = chunk.keys[users[0] : users[-1] + 1]
        for stored in transaction.attempts(keys, may_guess=True):
            old, foreign, _ = self.decode(self._with_erasures(stored, keys), keys)
            places, searches = chunk.searches.of(users[stored.rows])
            new, outcomes = merge(old, searches, chunk.scored, chunk.sources, self.config.settings)
            expiry = self.expiry(new.received)
            outcomes[(outcomes != SEEN) & (expiry <= epoch_ms())[searches.row]] = EXPIRED
            if len(foreign):
                outcomes[np.isin(searches.row, foreign)] = FOREIGN
            changed = np.flatnonzero(np.bincount(searches.row[outcomes < SEEN]))
            stored.replace(changed, self.encoder.encode(new, changed), expiry[changed])
            chunk.outcomes[places] = outcomes

    def _with_erasures(self, stored: Stored, keys: list[str]) -> Stored:
        """An erased user whose tombstone has expired reads as if it had not."""
        if not self._erased_at or self._erased_at.keys().isdisjoint(keys):
            return stored
        times = (self._erased_at.get(keys[row]) for row in stored.rows.tolist())
        pairs = zip(stored.values, times, strict=True)
        return Stored(stored.rows, [tombstone(time) if value is None and time else value for value, time in pairs])
