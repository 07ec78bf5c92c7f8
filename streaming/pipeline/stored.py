"""Everything that Redis holds about users, for audiences and access requests."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from scipy.sparse import csr_array

from interests.profiles.keys import Keys
from interests.profiles.values import read_values, scan_users
from streaming.pipeline.arrays import ERASURE, LastSearches
from streaming.pipeline.decoding import ProfileDecoder
from streaming.pipeline.state import source_id
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress

USERS_AT_ONCE = 5_000


@dataclass(frozen=True)
class StoredProfiles:
    """A row for each user. An erased one has no searches."""

    users: list[str]
    values: list[bytes]
    searches: np.ndarray
    updated_at: np.ndarray
    weight: np.ndarray
    """At `updated_at`."""
    half_life_ms: int
    erased_at: np.ndarray
    categories: tuple[str, ...]
    shares: csr_array
    """A column named `parent/` holds what is known only of that parent."""
    received: np.ndarray
    last: LastSearches
    sources: dict[int, str]

    def describe(self, row: int) -> dict[str, Any]:
        own, last = (
            self.shares[[row]],
            zip(*(array[self.last.row == row].tolist() for array in self.last[1:]), strict=True),
        )
        shares = sorted(zip(own.data.round(4).tolist(), own.indices.tolist(), strict=True), reverse=True)
        return {name: value for name, value in msgspec.json.decode(self.values[row]).items() if name != "state"} | {
            "categories": [{"category": self.categories[column], "score": share} for share, column in shares if share],
            "received_at": int(self.received[row]) * 1000 or None,
            "erased_at": int(self.erased_at[row]) if self.erased_at[row] >= 0 else None,
            "last_searches": [
                {
                    "source": self.sources.get(source, f"{source:012x}"),
                    "offset": offset,
                    "time": seconds * 1000 or None,
                    "fingerprint": f"{fingerprint:08x}" if fingerprint else None,
                }
                for source, offset, seconds, fingerprint in last
                if source != ERASURE
            ],
        }


def read_profiles(client: Any, keys: Keys, users: Sequence[str] | None = None) -> Iterator[StoredProfiles]:
    """These users, or else all; as with SCAN, one may then come twice. Absent and foreign keys are left out."""
    metadata = Metadata(client, keys)
    sources = {source_id(name): name for name in (*metadata.read(), *Progress(client, keys).sources)}
    for some in scan_users(client, keys, USERS_AT_ONCE) if users is None else [list(users)]:
        values = read_values(client, [keys.user(user) for user in some])
        lists, half_life_ms = metadata.stored_lists(), metadata.half_life_ms()  # Read second: they are written first.
        decoder = ProfileDecoder(lists)
        decoded = decoder.decode(values)
        rows = np.setdiff1d(np.flatnonzero([value is not None for value in values]), decoded.foreign).tolist()
        ours = [values[row] or b"" for row in rows]
        profiles = decoded.profiles if len(rows) == len(values) else decoder.decode(ours).profiles
        yield StoredProfiles(
            *([some[row] for row in rows], ours, profiles.searches, profiles.updated_at, profiles.weight, half_life_ms),
            *(profiles.erased_at(), lists.current, profiles.shares, profiles.received, profiles.last, sources),
        )
