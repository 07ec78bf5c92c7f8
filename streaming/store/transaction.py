"""Change profiles in Redis by compare-and-set, and fail if a shard forgets any part of the change."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from redis.crc import key_slot
from redis.exceptions import ResponseError

from interests.errors import RetryableError
from streaming.store.shards import Shard, shards_of

KEYS_PER_CALL = 100  # Under a millisecond, which is how long a reader may wait behind one call.
KEYS_PER_ROUND = 4_000  # Their arrays stay in the processor's cache, and a read is soon followed by its write.
ROUNDS_AT_ONCE = 2  # One is merged while another waits for Redis.
MOSTLY = 0.9  # With this share of new keys, a wrong guess now and then costs less than reading them all.
ENDING_BYTES = 8  # Covers a state's stamp.
PATIENCE_SECONDS = 30
_SCRIPT = files(__package__).joinpath("transaction.lua").read_bytes()

# Given rows and their stored values: which of those to write, as positions, and their new values.
Change = Callable[[np.ndarray, list[bytes | None]], tuple[np.ndarray, list[bytes]]]


class Store:
    def __init__(self, client: Any, markers: Sequence[str]) -> None:
        self.client = client
        self.markers = markers
        self.refresh()

    def refresh(self) -> None:
        """Learn who owns which slots. Each shard must still hold exactly one of the markers."""
        shards = shards_of(self.client)
        self.shards: list[Shard] = [shard for marker in self.markers for shard in shards if shard.holds(marker)]
        if not len(self.markers) == len(shards) == len({shard.slots for shard in self.shards}):
            raise RetryableError("the Cluster's shards have changed")
        self._owner = None if len(shards) == 1 else np.argmax([shard.slot_mask() for shard in self.shards], axis=0)

    def owners(self, keys: Sequence[str]) -> np.ndarray:
        """The place in `shards` of each key's shard."""
        if self._owner is None:
            return np.zeros(len(keys), np.intp)
        return self._owner[list(map(key_slot, map(str.encode, keys)))]


class Transaction:
    """Begins on every shard. Abandon it at any point: nothing depends on its ending."""

    def __init__(self, store: Store, sources: Sequence[str] = ()) -> None:
        self._store = store
        self._mostly_new = False
        self._token = secrets.token_hex(8)
        self._answered: list[list[int]] = [[] for _ in store.markers]  # Lists, to which threads can append.
        offsets = [self._steps(shard, "begin", [(sources, ())])[0] for shard in range(len(store.markers))]
        self.applied: dict[str, tuple[int, ...]] = dict(zip(sources, zip(*offsets, strict=True), strict=True))
        """For each source, the offset before which each shard holds everything; -1 if it knows of none."""

    def update(self, keys: Sequence[str], change: Change, ttl_ms: int) -> None:
        """Read, change and write distinct keys. `change` may be called from several threads."""
        settle = partial(self._settle, np.array(keys, object), change, ttl_ms)
        rounds = np.array_split(np.arange(len(keys)), len(keys) // KEYS_PER_ROUND + 1)
        if len(rounds) == 1:
            settle(rounds[0])
            return
        with ThreadPoolExecutor(ROUNDS_AT_ONCE) as pool:
            list(pool.map(settle, rounds))

    def commit(self, offsets: Mapping[str, int]) -> None:
        """Record on every shard that all before these offsets is applied."""
        for shard in range(len(self._answered)):
            self._steps(shard, "commit", [({source: str(offset) for source, offset in offsets.items()}, ())])

    def _settle(self, names: np.ndarray, change: Change, ttl_ms: int, pending: np.ndarray) -> None:
        """Try again wherever someone else wrote between the read and the write."""
        deadline, blind = time.monotonic() + PATIENCE_SECONDS, self._mostly_new
        while len(pending):
            if time.monotonic() > deadline:
                raise RetryableError(
                    f"{len(pending)} profiles stayed out of reach; is a Cluster slot stuck in migration?"
                )
            owners = self._store.owners(names[pending].tolist())
            again = [
                self._attempt(shard, names, pending[owners == shard], change, ttl_ms, blind)
                for shard in np.unique(owners).tolist()
            ]
            pending, blind = np.sort(np.concatenate(again)), False

    def _attempt(
        self, shard: int, names: np.ndarray, asked: np.ndarray, change: Change, ttl_ms: int, blind: bool
    ) -> np.ndarray:
        """Returns the rows that need another. `blind` spares the read: it guesses that none of the keys exists."""
        absent: list[bytes | None] = [None] * len(asked)
        rows, old = (asked, absent) if blind else self._read(shard, names, asked)
        changed, new = change(rows, old) if len(rows) else (rows, [])
        endings = [value[-ENDING_BYTES:].decode() if (value := old[place]) else "" for place in changed.tolist()]
        written = changed[self._write(shard, names[rows[changed]].tolist(), endings, new, ttl_ms)]
        settled = np.full(len(rows), not blind)  # What a guess left unchanged may need a change after all.
        settled[changed] = False
        settled[written] = True
        self._mostly_new = (len(written) if blind else old.count(None)) > MOSTLY * len(asked)
        return np.setdiff1d(asked, rows[settled], assume_unique=True)

    def _read(self, shard: int, names: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        """The rows that could be read, and their values."""
        one_slot = self._store.shards[shard].one_slot
        keys, parts = names[rows].tolist(), _parts(len(rows))
        answers = self._steps(shard, "read", [([keys[part], one_slot], ()) for part in parts])
        read = np.repeat([values is not None for values in answers], KEYS_PER_CALL)[: len(rows)]
        return rows[read], list(chain.from_iterable(filter(None, answers)))

    def _write(self, shard: int, keys: list[str], endings: list[str], values: list[bytes], ttl_ms: int) -> np.ndarray:
        """Whether each was written."""
        parts, written = _parts(len(keys)), np.ones(len(keys), bool)
        one_slot, constants = self._store.shards[shard].one_slot, (str(-ENDING_BYTES), str(ttl_ms))
        calls = [([keys[part], one_slot, endings[part], *constants], values[part]) for part in parts]
        for part, conflicts in zip(parts, self._steps(shard, "write", calls), strict=True):
            written[part][slice(None) if conflicts is None else conflicts] = False
        return written

    def _steps(self, shard: int, name: str, calls: Sequence[tuple[Any, Sequence[bytes]]]) -> list[Any]:
        """The script's answers to its arguments and values, in one round trip: None where a slot is on the move."""
        store = self._store
        marker, answered = store.markers[shard], self._answered[shard]
        # The script is small beside the values. Called by its hash, it would cost a round trip to see that it is there.
        script = ("EVAL", _SCRIPT, 2, marker, f"{marker}:{self._token}")
        commands = [
            (*script, before, name, msgspec.msgpack.encode(arguments), *values)
            for before, (arguments, values) in enumerate(calls, sum(answered))
        ]
        answers = store.shards[shard].pipelined(commands)
        errors = [answer for answer in answers if isinstance(answer, ResponseError)]
        for error in errors:
            if str(error).startswith("ROLLBACK"):
                raise RetryableError(str(error).removeprefix("ROLLBACK "))
            if "non local key" not in str(error):
                raise error
        answered.append(len(calls))
        if errors:
            time.sleep(0.01)
            store.refresh()
        return [None if isinstance(answer, ResponseError) else answer for answer in answers]


def _parts(count: int) -> list[slice]:
    return [slice(start, start + KEYS_PER_CALL) for start in range(0, count, KEYS_PER_CALL)]
