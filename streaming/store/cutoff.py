"""The time that divides the searches in log files from those in Kafka, so that one which is in both counts once."""

from importlib.resources import files
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
import numpy as np
import pyarrow as pa

from interests.errors import RetryableError
from interests.profiles.keys import Keys

HOUR_MS = 3_600_000
HOURS_A_CALL = 200
_SCRIPT = files(__package__).joinpath("cutoff.lua").read_text()


class Cutoff(NamedTuple):
    """Files count before `time`, and the stream from it on."""

    time: int = 0
    strays: tuple[tuple[int, int], ...] = ()
    """The few later searches that files count too, each as its epoch second and a hash of its user."""

    def in_files(self, users: pa.ChunkedArray, times: np.ndarray) -> np.ndarray:
        chosen = times < self.time
        if self.strays:
            strays, rows = set(self.strays), np.flatnonzero(np.isin(times // 1000, [time for time, _ in self.strays]))
            pairs = zip(times[rows].tolist(), users.take(rows).to_pylist(), strict=True)
            chosen[rows] |= np.array([stray(*pair) in strays for pair in pairs], bool)
        return chosen


class Hour(NamedTuple):
    """The searches of one hour."""

    searches: int
    first: int
    last: int
    first_received: tuple[int, int]
    """When Kafka received the first of them to arrive, and that search's own time."""
    last_received: tuple[int, int]


def stray(time: int, user: str) -> tuple[int, int]:
    return time // 1000, crc32(user.encode())


def hours_of(times: np.ndarray, received: np.ndarray) -> list[Hour]:
    if not len(times):
        return []
    place = times // HOUR_MS
    # Ordered by arrival, with the time within the hour as the remainder.
    arrivals = (received - place) * HOUR_MS + times
    place -= place.min()
    counts = np.bincount(place)
    present = np.flatnonzero(counts)
    extremes = np.empty((4, len(counts)), np.int64)
    extremes[::2], extremes[1::2] = np.iinfo(np.int64).max, 0
    for extreme, values, ufunc in zip(
        extremes, (times, times, arrivals, arrivals), [np.minimum, np.maximum] * 2, strict=True
    ):
        ufunc.at(extreme, place, values)
    return [
        Hour(count, first, last, *((one // HOUR_MS, first - first % HOUR_MS + one % HOUR_MS) for one in arrived))
        for count, (first, last, *arrived) in zip(
            counts[present].tolist(), extremes[:, present].T.tolist(), strict=True
        )
    ]


class StoredCutoff:
    def __init__(self, client: Any, keys: Keys) -> None:
        self._client, self._keys, self._script = client, keys, client.register_script(_SCRIPT)
        self._cutoff, self._seen = Cutoff(), "0 0"

    def read(self) -> Cutoff:
        time, strays = self._client.hmget(self._keys.metadata, "cutoff", "strays")
        self._cutoff = Cutoff(int(time or 0), tuple(map(tuple, msgspec.json.decode(strays or b"[]"))))
        self._seen = f"{self._cutoff.time} {len(strays or b'')}"
        return self._cutoff

    def claim_for_stream(self, users: pa.ChunkedArray, times: np.ndarray, received: np.ndarray) -> np.ndarray:
        """Which of these searches are the files'. The times of the others are recorded, for later backfills."""
        while True:
            left = self._cutoff.in_files(users, times)
            hours = hours_of(times[~left], received[~left]) if left.any() else hours_of(times, received)
            calls = (hours[start : start + HOURS_A_CALL] for start in range(0, len(hours) or 1, HOURS_A_CALL))
            if all(self._call("stream", self._seen, msgspec.msgpack.encode(some)) for some in calls):
                return left
            self.read()

    def streamed(self) -> tuple[list[Hour], bytes]:
        """The hours that the stream has counted, oldest first, and a token for `move`. A replay counts again."""
        fields = self._client.hgetall(self._keys.hours)
        token = fields.pop(b"changes", b"0")
        hours = (msgspec.msgpack.decode(value, type=Hour) for value in fields.values())
        return sorted(hours, key=lambda hour: hour.first), token

    def move(self, cutoff: Cutoff, token: bytes) -> bool:
        """Unless the stream has counted an earlier search of some hour since `streamed` gave that token."""
        return self._call("backfill", token, cutoff.time, msgspec.json.encode(cutoff.strays))

    def _call(self, *arguments: Any) -> bool:
        if (answer := self._script([self._keys.metadata, self._keys.hours], arguments)) is None:
            raise RetryableError("Redis has lost its metadata")
        return bool(answer)
