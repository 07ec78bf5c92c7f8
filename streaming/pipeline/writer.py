"""Searches in, profiles written: the one path that the stream and the backfill share."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from interests.errors import UserError
from interests.model.linear import Model
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from streaming.pipeline.merge import Searches, merge
from streaming.pipeline.scores import ABSTAINED, Answers
from streaming.pipeline.state import Codec, source_id, spans
from streaming.store.category_lists import CategoryLists
from streaming.store.transaction import Store, Transaction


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
    layouts: CategoryLists
    settings: ProfileSettings
    url: str = field(repr=False)
    password: str | None = field(repr=False)
    keys: Keys
    markers: list[str]


class ProfileWriter:
    chunk_rows = 520_000

    def __init__(self, config: WriterConfig) -> None:
        model, settings = config.model, config.settings
        self._categories, self._keys, self._settings = model.categories, config.keys, settings
        # No retries: a step sent twice would look like a rollback.
        self.store = Store(connect(config.url, config.password, retries=0), config.markers)
        self.codec = Codec(config.layouts, settings.half_life_ms, model.version, settings.top, settings.min_share)
        self._answers = Answers(model, settings.min_confidence, self.codec.categories)

    def apply(self, write: Transaction, chunk: pa.Table, sources: list[str]) -> Counter[str]:
        """Count a chunk with columns `user`, `query`, `time`, `source` (a place in `sources`) and `offset`."""
        if not len(chunk):
            return Counter()
        if not self._answers.has_room_for(chunk["query"]):
            half = len(chunk) // 2
            return self.apply(write, chunk[:half], sources) + self.apply(write, chunk[half:], sources)
        query = self._answers.rows(chunk["query"])
        probabilities, best = self._answers.probabilities, self._answers.best[query]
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
        columns = (query, time, place[source], offset)
        counts = np.bincount(user)
        starts, dropped = counts.cumsum() - counts, np.zeros_like(counts)

        def change(rows: np.ndarray, old: list[bytes | None]) -> tuple[np.ndarray, list[bytes]]:
            theirs = by_user[spans(starts[rows], counts[rows])]
            searches = Searches(np.arange(len(rows)).repeat(counts[rows]), *(column[theirs] for column in columns))
            profiles, gained = merge(self.codec.decode(old), searches, probabilities, ids, self._settings.half_life_ms)
            dropped[rows] = counts[rows] - gained
            changed = np.flatnonzero(gained)
            new = self.codec.encode(profiles) if len(changed) else []
            return changed, new if len(changed) == len(rows) else [new[row] for row in changed.tolist()]

        write.update(pc.utf8_replace_slice(users, 0, 0, self._keys.users).to_pylist(), change, self._settings.ttl_ms)
        tally["noted:replayed_or_erased"] = int(dropped.sum())
        return tally
