"""Searches in, profiles written: the one path that the stream and the backfill share."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from interests.errors import UserError
from interests.model.linear import Model
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from interests.profiles.profile import TOMBSTONE_TTL_MS, tombstone
from streaming.pipeline.merge import Searches, erasure_times, merge
from streaming.pipeline.scores import ABSTAINED, ScoreCache
from streaming.pipeline.state import Codec, source_id
from streaming.store.category_lists import CategoryLists
from streaming.store.transaction import Store, Transaction

USERS_PER_ROUND = 4_000  # Their arrays stay in the processor's cache, and a read is soon followed by its write.


@dataclass(frozen=True, kw_only=True)
class ProfileSettings:
    half_life: timedelta = timedelta(days=7)
    """The event time in which a search loses half its weight, such as 7d or 12h. Fixed for a prefix."""
    ttl: timedelta = timedelta(days=90)
    """How long a profile lives after its last write."""
    top: int = 5
    """The most categories in a profile's top."""
    min_share: float = 0.01
    """The smallest share that is shown in a top."""
    min_confidence: float | None = None
    """Abstain below this confidence instead of the model's own; 0 counts every search with a known term."""
    accept_eviction: bool = False
    """Run on a Redis that evicts keys, where profiles can vanish unseen."""

    def __post_init__(self) -> None:
        if min(self.half_life, self.ttl) < timedelta(seconds=1):
            raise UserError("--half-life and --ttl must be a second or more.")
        if self.top < 1:
            raise UserError("--top must be 1 or more.")
        if not (0 <= self.min_share <= 1 and 0 <= (self.min_confidence or 0) <= 1):
            raise UserError("--min-share and --min-confidence must be from 0 to 1.")

    @property
    def half_life_ms(self) -> int:
        return self.half_life // timedelta(milliseconds=1)

    @property
    def ttl_ms(self) -> int:
        return self.ttl // timedelta(milliseconds=1)


@dataclass(frozen=True)
class WriterConfig:
    """What a `ProfileWriter` is made from, in a form that can travel to executors."""

    model: Model = field(repr=False)
    lists: CategoryLists
    settings: ProfileSettings
    url: str = field(repr=False)
    password: str | None = field(repr=False)
    keys: Keys
    progress_keys: list[str]


class ProfileWriter:
    chunk_rows = 520_000

    def __init__(self, config: WriterConfig) -> None:
        model, settings = config.model, config.settings
        self._categories, self._keys, self._settings = model.categories, config.keys, settings
        # No retries: a step sent twice would look like a rollback.
        self.store = Store(connect(config.url, config.password, retries=0), config.progress_keys)
        self.codec = Codec(config.lists, settings.half_life_ms, model.version, settings.top, settings.min_share)
        self._threads = ThreadPoolExecutor(2)  # One round is merged while another waits for Redis.
        self._scores = ScoreCache(model, settings.min_confidence, self.codec.categories)

    def apply(self, transaction: Transaction, chunk: pa.Table, sources: list[str]) -> Counter[str]:
        """Count a chunk with columns `user`, `query`, `time`, `source` (a place in `sources`) and `offset`."""
        if not len(chunk):
            return Counter()
        if not self._scores.has_room_for(chunk["query"]):
            half = len(chunk) // 2
            return self.apply(transaction, chunk[:half], sources) + self.apply(transaction, chunk[half:], sources)
        query = self._scores.rows(chunk["query"])
        probabilities, best = self._scores.probabilities, self._scores.best[query]
        answered = best != ABSTAINED
        tally = Counter(counted=int(answered.sum()), abstained=int((~answered).sum()))
        if not tally["counted"]:
            return tally
        encoded = chunk["user"].filter(answered).combine_chunks().dictionary_encode()
        users, user = encoded.dictionary, encoded.indices.to_numpy()
        query, time, source, offset = (
            np.asarray(column)[answered] for column in (query, chunk["time"], chunk["source"], chunk["offset"])
        )
        wins = np.bincount(best[answered], minlength=len(self._categories)).tolist()
        tally.update({f"categories:{name}": count for name, count in zip(self._categories, wins, strict=True)})

        present = np.flatnonzero(np.bincount(source))
        place = np.zeros(len(sources), np.intp)
        ids, place[present] = np.unique([source_id(sources[one]) for one in present], return_inverse=True)
        by_user = np.argsort(user)
        searches = Searches(*(column[by_user] for column in (user, query, time, place[source], offset)))
        keys = pc.utf8_replace_slice(users, 0, 0, self._keys.users).to_pylist()
        write_round = partial(self._write_round, transaction, keys, searches, probabilities, ids)
        rounds = np.array_split(np.arange(len(keys)), len(keys) // USERS_PER_ROUND + 1)
        added = sum((self._threads.map if len(rounds) > 1 else map)(write_round, rounds))
        tally["noted:replayed_or_erased"] = tally["counted"] - added
        return tally

    def erase(self, transaction: Transaction, erased_at: dict[str, int]) -> None:
        """Write tombstones, except over a profile that already began after its erasure."""
        times = np.array(list(erased_at.values()))
        for stored in transaction.attempts([self._keys.user(user) for user in erased_at]):
            stale = np.flatnonzero(erasure_times(self.codec.decode(stored.values)) < times[stored.rows])
            stored.replace(stale, list(map(tombstone, times[stored.rows][stale].tolist())), TOMBSTONE_TTL_MS)

    def _write_round(
        self,
        transaction: Transaction,
        keys: list[str],
        searches: Searches,
        probabilities: np.ndarray,
        sources: np.ndarray,
        users: np.ndarray,
    ) -> int:
        """Read, merge and write these users. Returns how many searches were added."""
        added = np.zeros(len(users), np.intp)
        for stored in transaction.attempts(keys[users[0] : users[-1] + 1]):
            old, theirs = self.codec.decode(stored.values), searches.of(users[stored.rows])
            new, added[stored.rows] = merge(old, theirs, probabilities, sources, self._settings.half_life_ms)
            changed = np.flatnonzero(added[stored.rows])
            stored.replace(changed, self.codec.encode(new, changed), self._settings.ttl_ms)
        return int(added.sum())
