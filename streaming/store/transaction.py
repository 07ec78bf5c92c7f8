"""Change profiles in Redis by compare-and-set, and fail if a shard forgets any part of the change."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from redis.crc import key_slot
from redis.exceptions import ResponseError

from interests.errors import RetryableError
from streaming.store.packing import Column, Command, Packed, packed_rows
from streaming.store.progress import record_slots
from streaming.store.shards import Shard, shards_of

KEYS_PER_CALL = 200  # Under a millisecond, which is how long a reader may wait behind one call.
MOSTLY = 0.9  # With this share of new keys, a wrong guess now and then costs less than reading them all.
NEARLY_ALL = 0.995  # With this share, most calls hold no other keys.
VERSION_BYTES = 8  # A value's last bytes hold its version, which compare-and-set compares.
PATIENCE_SECONDS = 30
KEEP_EXPIRY = 0
_SCRIPT = files(__package__).joinpath("transaction.lua").read_bytes()


@dataclass
class Stored:
    """Some of the keys asked for, as they were read. The reader says which to replace."""

    rows: np.ndarray
    values: list[bytes | None]
    changes: tuple[np.ndarray, Column, np.ndarray] = (np.zeros(0, np.intp), [], np.zeros(0))

    def replace(self, places: np.ndarray, values: Column, expiries: np.ndarray) -> None:
        """An expiry is in epoch milliseconds, or KEEP_EXPIRY. One in the past deletes the key."""
        self.changes = places, values, expiries


class Store:
    def __init__(self, client: Any, progress_keys: Sequence[str], epoch: int = 0) -> None:
        self.epoch = epoch
        """A shard refuses this store's transactions once a rebuild has given it a later one."""
        self.client = client
        self.progress_keys = progress_keys
        self.has_msetex = True
        """Until the server refuses it. It came with Redis 8.4, and some hosted servers lack it."""
        self.refresh()
        self._recorded_slots = [shard.slots for shard in self.shards]

    def refresh(self) -> None:
        """Learn who owns which slots. Each shard must still hold exactly one of the progress keys."""
        shards = shards_of(self.client)
        self.shards: list[Shard] = [
            shard for progress_key in self.progress_keys for shard in shards if shard.holds(progress_key)
        ]
        if not len(self.progress_keys) == len(shards) == len({shard.slots for shard in self.shards}):
            raise RetryableError("the Cluster's shards have changed")
        self._owner = None if len(shards) == 1 else np.argmax([shard.slot_mask() for shard in self.shards], axis=0)

    def begin(self, sources: Sequence[str] = ()) -> "Transaction":
        transaction = Transaction(self)
        transaction.read_progress(sources)
        return transaction

    def confirm(self, reached: Mapping[str, int], ends: Mapping[str, int]) -> None:
        """Raise if a shard has rolled back to before `reached`. Then move on to `ends`, past offsets with no record."""
        self.refresh()
        transaction = self.begin(list(reached))
        if any(min(transaction.applied[source]) < offset for source, offset in reached.items()):
            raise RetryableError("Redis has gone back to an earlier state")
        transaction.commit(ends)
        if (slots := [shard.slots for shard in self.shards]) != self._recorded_slots:
            record_slots(self.progress_keys, self.shards)
            self._recorded_slots = slots

    def try_script(self, keys: Sequence[str]) -> None:
        """Read these keys as a write would, on a Redis that need not have the progress keys yet."""
        transaction = Transaction(self)
        list(transaction.attempts(keys))
        transaction.abandon()

    def pause_workers(self, seconds: float) -> None:
        """Ask the stream's workers to begin nothing for that long; 0 lets them go on."""
        key = f"{self.progress_keys[0]}:paused"
        self.client.set(key, 1, px=round(1000 * seconds)) if seconds else self.client.delete(key)

    def owners(self, keys: Sequence[str]) -> np.ndarray:
        """The place in `shards` of each key's shard."""
        if self._owner is None:
            return np.zeros(len(keys), np.intp)
        return self._owner[list(map(key_slot, map(str.encode, keys)))]


class Transaction:
    """Writes that commit an offset only if no shard has lost any of them. It may be abandoned at any point."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._new_share = 0.0  # Of the keys last met.
        self._token = secrets.token_hex(8)
        self._answered: list[list[int]] = [[] for _ in store.progress_keys]  # Lists, to which threads can append.

    def read_progress(self, sources: Sequence[str]) -> None:
        answers = [self._steps(shard, "begin", [(sources, ())])[0] for shard in range(len(self._answered))]
        self.paused, offsets = bool(answers[0][0]), [answer[1:] for answer in answers]
        self.applied: dict[str, tuple[int, ...]] = dict(zip(sources, zip(*offsets, strict=True), strict=True))
        """For each source, the offset before which each shard holds everything; -1 if it knows of none."""

    def attempts(self, keys: Sequence[str], may_guess: bool = False) -> Iterator[Stored]:
        """Read distinct keys, and write what the loop's body replaces. A key that changed meanwhile comes again."""
        names, pending = np.array(keys, object), np.arange(len(keys))
        # While most keys are new, the first attempt may spare the read and guess that none exists.
        deadline, guess, attempt = time.monotonic() + PATIENCE_SECONDS, may_guess and self._new_share > MOSTLY, 0
        while len(pending):
            if time.monotonic() > deadline:
                raise RetryableError(f"{len(pending)} profiles are out of reach; is a Cluster slot stuck in migration?")
            owners, settled = self._store.owners(names[pending].tolist()), np.zeros(len(keys), bool)
            for shard in np.unique(owners).tolist():
                asked = pending[owners == shard]
                stored = Stored(asked, [None] * len(asked)) if guess else self._read(shard, names, asked, attempt)
                if not guess:
                    self._new_share = stored.values.count(None) / len(asked)
                if len(stored.rows):
                    yield stored
                changed, written = stored.rows[stored.changes[0]], self._write(shard, names, stored)
                settled[stored.rows] = not guess  # What a guess left unchanged may need a change after all.
                settled[changed] = written
                if guess:
                    self._new_share = written.sum() / len(asked)
            pending, guess, attempt = pending[~settled[pending]], False, attempt + 1

    def commit(self, offsets: Mapping[str, int]) -> None:
        """Record on every shard that all before these offsets is applied."""
        for shard in range(len(self._answered)):
            self._steps(shard, "commit", [({source: str(offset) for source, offset in offsets.items()}, ())])

    def abandon(self) -> None:
        """Delete the step counters now, which would otherwise expire."""
        for key in self._store.progress_keys:
            self._store.client.delete(f"{key}:{self._token}")

    def _read(self, shard: int, names: np.ndarray, rows: np.ndarray, attempt: int) -> Stored:
        """Less the rows whose slot is being moved."""
        keys, parts = names[rows].tolist(), _parts(len(rows))
        # To MGET, a key of another type looks absent, and then it refuses every write.
        if attempt < 2 and self._may_bypass_script(shard, parts):
            checks = self._script_calls(shard, "check", [("", ())] * len(parts))
            blocks = [[("MGET", some), check] for some, check in zip(packed_rows([keys], parts), checks, strict=True)]
            if all(results := self._atomically(shard, blocks)):
                return Stored(rows, list(chain.from_iterable(result[0] for result in results)))
        answers = self._steps(shard, "read", [(keys[part], ()) for part in parts])
        read = np.repeat([values is not None for values in answers], KEYS_PER_CALL)[: len(rows)]
        return Stored(rows[read], list(chain.from_iterable(filter(None, answers))))

    def _write(self, shard: int, names: np.ndarray, stored: Stored) -> np.ndarray:
        """Whether each change was written."""
        places, values, expiries = stored.changes
        if not len(places):
            return np.zeros(0, bool)
        keys, parts, written = names[stored.rows[places]].tolist(), _parts(len(places)), np.ones(len(places), bool)
        olds = stored.values if len(places) == len(stored.values) else [stored.values[at] for at in places.tolist()]
        shared = [str(expiries[0])] if expiries.min() == expiries.max() else None
        all_new = self._new_share > NEARLY_ALL and not any(olds)
        if all_new and shared and self._store.has_msetex and self._may_bypass_script(shard, parts):
            parts = self._create(shard, parts, keys, values, shared[0])
        if not parts:
            return written
        calls = []
        for part, some in zip(parts, packed_rows([values], parts), strict=True):
            versions = [old[-VERSION_BYTES:].decode() if old else "" for old in olds[part]]
            times = shared or list(map(str, expiries[part].tolist()))
            calls.append(([keys[part], versions, str(-VERSION_BYTES), times], [some]))
        for part, conflicts in zip(parts, self._steps(shard, "write", calls), strict=True):
            written[part][slice(None) if conflicts is None else conflicts] = False
        return written

    def _may_bypass_script(self, shard: int, parts: list[slice]) -> bool:
        """Lua hashes every value that passes through it, which takes a third of Redis's time."""
        return len(parts) > 1 and self._store.shards[shard].one_slot

    def _create(self, shard: int, parts: list[slice], keys: list[str], values: Column, expiry: str) -> list[slice]:
        """Write new keys, and return the parts that were not written.

        MSETEX NX writes all its keys or none. One of them is a gate, which exists unless the script's checks have
        just passed.
        """
        gate, blocks = f"{self._store.progress_keys[shard]}:gate", []
        checks = self._script_calls(shard, "check", [(gate, ())] * len(parts))
        for pairs, check in zip(packed_rows([keys, values], parts), checks, strict=True):
            create = ("MSETEX", pairs.arguments // 2 + 1, gate, "", pairs, "NX", "PXAT", expiry)
            blocks.append([("SET", gate, ""), check, create, ("DEL", gate)])
        results = self._atomically(shard, blocks)
        self._store.has_msetex = all(results)
        return [part for part, result in zip(parts, results, strict=True) if not result or result[2] != 1]

    def _atomically(self, shard: int, blocks: Sequence[Sequence[Command]]) -> list[list[Any]]:
        """The answers to each block of commands, whose second calls the script. None ran where there are none."""
        commands = [command for block in blocks for command in (("MULTI",), *block, ("EXEC",))]
        size = len(commands) // len(blocks)
        answers = self._store.shards[shard].pipelined(commands)
        for answer in answers[::size]:
            if isinstance(answer, ResponseError):  # Without its MULTI, a block's steps may have run uncounted.
                raise answer
        results = [answer if isinstance(answer, list) else [] for answer in answers[size - 1 :: size]]
        self._check(shard, [result[1] for result in results if result])
        return results

    def _script_calls(self, shard: int, name: str, calls: Sequence[tuple[Any, Sequence[Packed]]]) -> list[Command]:
        progress_key = self._store.progress_keys[shard]
        # The script is small beside the values. Called by its hash, it would cost a round trip to see that it is there.
        script = ("EVAL", _SCRIPT, 2, progress_key, f"{progress_key}:{self._token}")
        return [
            (*script, before, self._store.epoch, name, msgspec.msgpack.encode(arguments), *values)
            for before, (arguments, values) in enumerate(calls, sum(self._answered[shard]))
        ]

    def _steps(self, shard: int, name: str, calls: Sequence[tuple[Any, Sequence[Packed]]]) -> list[Any]:
        """The script's answers to its arguments and values, in one round trip: None where a slot is on the move."""
        answers = self._store.shards[shard].pipelined(self._script_calls(shard, name, calls))
        self._check(shard, answers)
        return [None if isinstance(answer, ResponseError) else answer for answer in answers]

    def _check(self, shard: int, answers: list[Any]) -> None:
        """Raise the script's errors, and count its steps."""
        errors = [answer for answer in answers if isinstance(answer, ResponseError)]
        for error in errors:
            if str(error).startswith("RETRY"):
                raise RetryableError(str(error).removeprefix("RETRY "))
            if "non local key" not in str(error):
                raise error
        self._answered[shard].append(len(answers))
        if errors:
            time.sleep(0.01)
            self._store.refresh()


def _parts(count: int) -> list[slice]:
    return [slice(start, start + KEYS_PER_CALL) for start in range(0, count, KEYS_PER_CALL)]
