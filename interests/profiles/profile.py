"""A user's profile as readers see it, and the tombstone that replaces an erased one."""

import secrets
import time

import msgspec

FORMAT = 1
DEFAULT_HALF_LIFE_MS = 7 * 86_400_000
TOMBSTONE_TTL_MS = 90 * 86_400_000


class Interest(msgspec.Struct, frozen=True):
    category: str
    score: float
    """The category's share of the user's decayed searches, from 0 to 1."""


class Profile(msgspec.Struct, frozen=True, omit_defaults=True):
    v: int
    top: list[Interest]
    """Best first."""
    searches: int
    """The exact number of searches counted."""
    weight: float
    """Their decayed number at `updated_at`."""
    updated_at: int
    """The newest search's time, in epoch milliseconds."""
    half_life_ms: int
    model: str
    parents: list[Interest] = []
    """Where categories have two levels: the totals of the first level, best first."""

    def weight_at(self, now_ms: int | None = None) -> float:
        """The decayed number of searches at a time; now, by default."""
        age = (epoch_ms() if now_ms is None else now_ms) - self.updated_at
        return float(self.weight * 0.5 ** (max(age, 0) / self.half_life_ms))


def tombstone(erased_at: int) -> bytes:
    """A profile of no searches, which refuses every search up to its `updated_at`. Its state is only a version."""
    empty = Profile(FORMAT, [], 0, 0.0, erased_at, DEFAULT_HALF_LIFE_MS, "")
    return msgspec.json.encode(msgspec.to_builtins(empty) | {"state": bytes(4) + secrets.token_bytes(5)})


def epoch_ms() -> int:
    return time.time_ns() // 1_000_000
