"""Change profiles in Redis by compare-and-set, and fail if a shard forgets any part of the change."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from redis.crc import key_slot
from redis.exceptions import ResponseError

from interests.errors import Interrupted
from interests.shards import Shard, shards_of

KEYS_PER_CALL = 250  # One or two milliseconds, which is how long a reader may wait behind one call.
ENDING_BYTES = 8  # Covers a state's stamp.
PATIENCE_SECONDS = 30
_SCRIPT = files("interests").joinpath("store.lua").read_text()

# Given rows and their stored values: which of those to write, as positions, and their new values.
Change = Callable[[np.ndarray, list[bytes | None]], tuple[np.ndarray, list[bytes]]]


class Store:
    def __init__(self, client: Any, markers: Sequence[str]) -> None:
        self.client = client
        self.markers = markers
        self.script = client.register_script(_SCRIPT)
        self.refresh()

    def refresh(self) -> None:
        """Learn who owns which slots. Each shard must still hold exactly one of the markers."""
        shards = shards_of(self.client)
        self.shards: list[Shard] = [shard for marker in self.markers for shard in shards if shard.holds(marker)]
        if not len(self.markers) == len(shards) == len({shard.slots for shard in self.shards}):
            raise Interrupted("the Cluster's shards have changed")
        self._owner = None if len(shards) == 1 else np.argmax([shard.slot_mask() for shard in self.shards], axis=0)

    def owners(self, keys: Sequence[str]) -> np.ndarray:
        """The place in `shards` of each key's shard."""
        if self._owner is None:
            return np.zeros(len(keys), np.intp)
        return self._owner[list(map(key_slot, map(str.encode, keys)))]


class Write:
    """Begins on every shard. Abandon it at any point: nothing depends on its ending."""

    def __init__(self, store: Store, sources: Sequence[str] = ()) -> None:
        self._store = store
        self._token = secrets.token_hex(8)
        self._steps = [0] * len(store.markers)
        offsets = [self._step(shard, "begin", sources) for shard in range(len(store.markers))]
        self.applied: dict[str, tuple[int, ...]] = dict(zip(sources, zip(*offsets, strict=True), strict=True))
        """For each source, the offset before which each shard holds everything; -1 if it knows of none."""

    def update(self, keys: Sequence[str], change: Change, ttl_ms: int, first_row: int = 0) -> None:
        """Read, change and write distinct keys, again wherever someone else wrote in between."""
        pending = np.arange(len(keys))
        names = np.array(keys, object)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(pending):
            if time.monotonic() > deadline:
                raise Interrupted(f"{len(pending)} profiles stayed out of reach; is a Cluster slot stuck in migration?")
            owners = self._store.owners(names[pending].tolist())
            again = [
                self._attempt(shard, names, pending[owners == shard], change, ttl_ms, first_row)
                for shard in np.unique(owners).tolist()
            ]
            pending = np.sort(np.concatenate(again))

    def commit(self, offsets: Mapping[str, int]) -> None:
        """Record on every shard that all before these offsets is applied."""
        for shard in range(len(self._steps)):
            self._step(shard, "commit", {source: str(offset) for source, offset in offsets.items()})

    def _attempt(
        self, shard: int, names: np.ndarray, rows: np.ndarray, change: Change, ttl_ms: int, first_row: int
    ) -> np.ndarray:
        """One round on one shard. Returns the rows that need another."""
        one_slot = not self._store.shards[shard].in_cluster
        keys = names[rows].tolist()
        old: list[bytes | None] = []
        moved = np.zeros(len(rows), bool)
        for part in _parts(len(keys)):
            values = self._step(shard, "read", [keys[part], one_slot])
            moved[part] = values is None
            old += values or ()
        again, rows = [rows[moved]], rows[~moved]

        changed, new = change(rows + first_row, old) if len(rows) else (rows, [])
        rows = rows[changed]
        keys = names[rows].tolist()
        endings = [value[-ENDING_BYTES:].decode() if (value := old[place]) else "" for place in changed.tolist()]
        for part in _parts(len(keys)):
            arguments = [keys[part], endings[part], str(-ENDING_BYTES), str(ttl_ms)]
            conflicts = self._step(shard, "write", arguments, new[part])
            again.append(rows[part] if conflicts is None else rows[part][conflicts])
        return np.concatenate(again)

    def _step(self, shard: int, name: str, arguments: Any, values: Sequence[bytes] = ()) -> Any:
        """The script's answer, or None if a key's slot is on the move."""
        store = self._store
        marker = store.markers[shard]
        self._steps[shard] += 1
        try:
            return store.script(
                (marker, f"{marker}:{self._token}"),
                (self._steps[shard], name, msgspec.msgpack.encode(arguments), *values),
                store.shards[shard].redis,
            )
        except ResponseError as error:
            if str(error).startswith("ROLLBACK"):
                raise Interrupted(str(error).removeprefix("ROLLBACK ")) from None
            if "non local key" not in str(error):
                raise
        time.sleep(0.01)
        store.refresh()
        return None


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + KEYS_PER_CALL) for start in range(0, count, KEYS_PER_CALL))
