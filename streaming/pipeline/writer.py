"""Searches in, profiles written: score, read, merge, write. The stream, the backfill and the rebuild share it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from threading import Lock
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
from streaming.pipeline.decoding import Decoded, ProfileDecoder
from streaming.pipeline.encoding import ProfileEncoder
from streaming.pipeline.merge import ADDED, SEEN, merge
from streaming.pipeline.scores import ABSTAINED, ChunkScores, ScoreCache, ScoredQueries
from streaming.pipeline.settings import ProfileSettings
from streaming.pipeline.state import source_id
from streaming.store.category_lists import CategoryLists
from streaming.store.metadata import Metadata
from streaming.store.transaction import Store, Stored, Transaction

CHUNK_ROWS = 1_000_000
# A round's arrays stay in the processor's cache, and its reads are soon followed by its writes.
USERS_PER_ROUND, SEARCHES_PER_ROUND = 8_000, 50_000
NAMED_KEYS = 5
REBUILD_TTL_MS = 7 * 86_400_000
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
    users: pa.Array
    """Distinct. A search's `row` is a place among them."""
    searches: Searches
    """As they came, with `received` still in milliseconds."""
    scores: ChunkScores
    sources: np.ndarray


class ProfileWriter:
    def __init__(self, config: WriterConfig) -> None:
        self.config, self.store, settings = config, config.store(), config.settings
        self.encoder, self._decoder = (
            ProfileEncoder(config.lists, config.model.version, settings),
            ProfileDecoder(config.lists),
        )
        self.foreign_keys: set[str] = set()
        """A few of the keys met that hold something else than a profile."""
        # One round computes while the others wait for Redis. Two at once would only pass the GIL to and fro.
        self._threads, self._turn = ThreadPoolExecutor(3), Lock()
        self._erased_at = {config.keys.user(user): time for user, time in config.erased_at.items()}

    def apply(self, transaction: Transaction, chunk: pa.Table, sources: Sequence[str]) -> Counter[str]:
        """Count searches: `user`, `query`, `time`, `received` (ms), `source` (a place in `sources`) and `offset`."""
        counts: Counter[str] = Counter()
        if not len(chunk):
            return counts
        users, queries = (chunk[name].dictionary_encode().combine_chunks() for name in ("user", "query"))
        ids, source = _source_ids(chunk["source"].to_numpy(), sources)
        time, received, offset = (chunk[name].to_numpy() for name in ("time", "received", "offset"))
        searches = Searches(users.indices.to_numpy(), queries.indices.to_numpy(), time, received, source, offset)
        scores = ChunkScores(self._scores, queries.dictionary.cast(pa.string()), len(chunk))
        count = partial(self._count, transaction, _Chunk(users.dictionary, searches, scores, ids))
        rounds = _rounds(searches)
        for counted in (self._threads.map if rounds[1:] else map)(count, rounds):
            counts.update(counted)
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
        if self.config.keys.is_rebuild:  # An old search must wait there for the user's newer ones.
            return np.full(len(received), epoch_ms() + REBUILD_TTL_MS)
        step = min(ttl_ms // 100, 3_600_000)
        return (received * 1000 + ttl_ms) // step * step

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self.store.client.close()

    @cached_property
    def _scores(self) -> ScoreCache:
        return ScoreCache(self.config.model, self.config.settings.min_confidence, self.config.lists.current)

    def _count(self, transaction: Transaction, chunk: _Chunk, order: np.ndarray) -> dict[str, int]:
        """One round."""
        with self._turn:
            query = chunk.searches.query.take(order)
            scored = chunk.scores.including(query)
            order = order[scored.best.take(query) != ABSTAINED]
            counts = {"abstained": len(query) - len(order)}
            if not len(order):
                return counts
            searches = chunk.searches.where(order)
            begins = np.append(True, searches.row[1:] != searches.row[:-1])
            users = chunk.users.take(searches.row[begins])
            keys = pc.utf8_replace_slice(users, 0, 0, self.config.keys.users).to_pylist()
            searches = searches._replace(row=begins.cumsum() - 1, received=searches.received // 1000)
        outcomes = np.empty(len(order), np.uint8)
        for stored in transaction.attempts(keys, may_guess=True):
            with self._turn:
                places, theirs = searches.of(stored.rows)
                outcomes[places] = self._update(stored, keys, theirs, scored, chunk.sources)

        wins, names = np.bincount(scored.best.take(searches.query[outcomes == ADDED])), self.config.model.categories
        counts |= {f"categories:{names[column]}": int(wins[column]) for column in np.flatnonzero(wins)}
        return counts | dict(zip(OUTCOMES, np.bincount(outcomes).tolist(), strict=False))

    def _update(
        self, stored: Stored, keys: list[str], searches: Searches, scored: ScoredQueries, sources: np.ndarray
    ) -> np.ndarray:
        """Replace the profiles that these searches change. Returns each search's outcome."""
        old, foreign, _ = self.decode(self._with_erasures(stored, keys), keys)
        new, outcomes = merge(old, searches, scored, sources, self.config.settings)
        expiry = self.expiry(new.received)
        if (expired := expiry <= epoch_ms()).any():
            outcomes[(outcomes != SEEN) & expired[searches.row]] = EXPIRED
        if len(foreign):
            outcomes[np.isin(searches.row, foreign)] = FOREIGN
        changed = np.flatnonzero(np.bincount(searches.row[outcomes < SEEN]))
        stored.replace(changed, self.encoder.encode(new, changed), expiry[changed])
        return outcomes

    def _with_erasures(self, stored: Stored, keys: list[str]) -> Stored:
        """An erased user whose tombstone has expired reads as if it had not."""
        if not self._erased_at or self._erased_at.keys().isdisjoint(keys):
            return stored
        times = (self._erased_at.get(keys[row]) for row in stored.rows.tolist())
        pairs = zip(stored.values, times, strict=True)
        return Stored(stored.rows, [tombstone(time) if value is None and time else value for value, time in pairs])


def _source_ids(source: np.ndarray, sources: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted ids of the sources that occur, and each search's place among them."""
    present, place = np.flatnonzero(np.bincount(source)), np.zeros(len(sources), np.int32)
    ids, place[present] = np.unique([source_id(sources[one]) for one in present.tolist()], return_inverse=True)
    return ids, place.take(source)


def _rounds(searches: Searches) -> list[np.ndarray]:
    """The searches' rows, by user and then source, in rounds that split no user: each is written once."""
    # A plain sort of packed numbers is several times faster than a stable argsort.
    count = len(searches.row)
    source_bits, row_bits = int(searches.source.max()).bit_length(), count.bit_length()
    packed = searches.row.astype(np.int64)
    for bits, lower in ((source_bits, searches.source), (row_bits, np.arange(count, dtype=np.int32))):
        packed <<= bits
        packed |= lower
    packed.sort()
    user_bit = source_bits + row_bits
    rounds = max(count // SEARCHES_PER_ROUND, (int(packed[-1]) >> user_bit) // USERS_PER_ROUND) + 1
    starts = packed.searchsorted(packed[:: -(-count // rounds)] >> user_bit << user_bit)
    packed &= (1 << row_bits) - 1
    return np.split(packed, np.unique(starts)[1:])
