"""Searches in, profiles written: score, read, merge, write. The stream, the backfill and the rebuild share it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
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
from streaming.pipeline.scores import ABSTAINED, ScoreCache, ScoredQueries
from streaming.pipeline.settings import ProfileSettings
from streaming.pipeline.state import source_id
from streaming.store.category_lists import CategoryLists
from streaming.store.metadata import Metadata
from streaming.store.transaction import Store, Stored, Transaction

CHUNK_ROWS = 1_000_000
SEARCHES_PER_BLOCK = 200_000  # Scored together. This bounds their probabilities' memory.
USERS_PER_ROUND = 4_000  # Their arrays stay in the processor's cache, and a read is soon followed by its write.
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


class _Block(NamedTuple):
    keys: list[str]
    searches: Searches
    scored: ScoredQueries
    sources: np.ndarray
    outcomes: np.ndarray


class ProfileWriter:
    def __init__(self, config: WriterConfig) -> None:
        self.config, self.store, settings = config, config.store(), config.settings
        self.encoder, self._decoder = (
            ProfileEncoder(config.lists, config.model.version, settings),
            ProfileDecoder(config.lists),
        )
        self.foreign_keys: set[str] = set()
        """A few of the keys met that hold something else than a profile."""
        self._scores = ScoreCache(config.model, settings.min_confidence, config.lists.current)
        self._threads = ThreadPoolExecutor(2)  # One round is merged while another waits for Redis.
        self._erased_at = {config.keys.user(user): time for user, time in config.erased_at.items()}

    def apply(self, transaction: Transaction, chunk: pa.Table, sources: Sequence[str]) -> Counter[str]:
        """Count searches: `user`, `query`, `time`, `received` (ms), `source` (a place in `sources`) and `offset`."""
        counts: Counter[str] = Counter()
        if not len(chunk):
            return counts
        users, ids, searches = _by_user(chunk, sources)
        queries = chunk["query"].cast(pa.string())
        # Blocks end between users, so each user is written once, and no record's searches are split.
        starts = np.unique(searches.row.searchsorted(searches.row[::SEARCHES_PER_BLOCK])).tolist()
        for start, end in pairwise([*starts, len(chunk)]):
            block = searches.where(slice(start, end))
            counts.update(self._apply_block(transaction, users, ids, block, queries.take(block.query).combine_chunks()))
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

    def _apply_block(
        self, transaction: Transaction, users: pa.Array, sources: np.ndarray, searches: Searches, queries: pa.Array
    ) -> dict[str, int]:
        scored, query = self._scores.score(queries)
        searches, answered = searches._replace(query=query), np.flatnonzero(scored.best[query] != ABSTAINED)
        counts = {"abstained": len(query) - len(answered)}
        if not len(answered):
            return counts
        searches = searches.where(answered) if counts["abstained"] else searches
        begins = np.append(True, searches.row[1:] != searches.row[:-1])
        keys = pc.utf8_replace_slice(users.take(searches.row[begins]), 0, 0, self.config.keys.users).to_pylist()
        block = _Block(
            keys, searches._replace(row=begins.cumsum() - 1), scored, sources, np.empty(len(begins), np.uint8)
        )
        rounds = np.array_split(np.arange(len(keys)), len(keys) // USERS_PER_ROUND + 1)
        list((self._threads.map if rounds[1:] else map)(partial(self._write, transaction, block), rounds))

        wins, names = np.bincount(scored.best[searches.query[block.outcomes == ADDED]]), self.config.model.categories
        counts |= {f"categories:{names[column]}": int(wins[column]) for column in np.flatnonzero(wins)}
        return counts | dict(zip(OUTCOMES, np.bincount(block.outcomes).tolist(), strict=False))

    def _write(self, transaction: Transaction, block: _Block, users: np.ndarray) -> None:
        """One round."""
        keys = block.keys[users[0] : users[-1] + 1]
        for stored in transaction.attempts(keys, may_guess=True):
            old, foreign, _ = self.decode(self._with_erasures(stored, keys), keys)
            places, searches = block.searches.of(users[stored.rows])
            new, outcomes = merge(old, searches, block.scored, block.sources, self.config.settings)
            expiry = self.expiry(new.received)
            outcomes[(outcomes != SEEN) & (expiry <= epoch_ms())[searches.row]] = EXPIRED
            if len(foreign):
                outcomes[np.isin(searches.row, foreign)] = FOREIGN
            changed = np.flatnonzero(np.bincount(searches.row[outcomes < SEEN]))
            stored.replace(changed, self.encoder.encode(new, changed), expiry[changed])
            block.outcomes[places] = outcomes

    def _with_erasures(self, stored: Stored, keys: list[str]) -> Stored:
        """An erased user whose tombstone has expired reads as if it had not."""
        if not self._erased_at or self._erased_at.keys().isdisjoint(keys):
            return stored
        times = (self._erased_at.get(keys[row]) for row in stored.rows.tolist())
        pairs = zip(stored.values, times, strict=True)
        return Stored(stored.rows, [tombstone(time) if value is None and time else value for value, time in pairs])


def _by_user(chunk: pa.Table, sources: Sequence[str]) -> tuple[pa.Array, np.ndarray, Searches]:
    """The distinct users, the sources' sorted ids, and the searches. A search's `query` is its row in the chunk."""
    users, source = chunk["user"].dictionary_encode().combine_chunks(), chunk["source"].to_numpy()
    present, place = np.flatnonzero(np.bincount(source)), np.zeros(len(sources), np.int32)
    ids, place[present] = np.unique([source_id(sources[one]) for one in present.tolist()], return_inverse=True)
    # A plain sort of packed numbers is several times faster than a stable argsort.
    source_bits, row_bits = len(ids).bit_length(), len(chunk).bit_length()
    packed = users.indices.to_numpy().astype(np.int64)
    for bits, lower in ((source_bits, place[source]), (row_bits, np.arange(len(chunk), dtype=np.int32))):
        packed <<= bits
        packed |= lower
    packed.sort()
    order = (packed & (1 << row_bits) - 1).astype(np.int32)
    del packed
    time, received, offset = (chunk[name].to_numpy()[order] for name in ("time", "received", "offset"))
    received //= 1000
    return (
        users.dictionary,
        ids,
        Searches(users.indices.to_numpy()[order], order, time, received, place[source[order]], offset),
    )
