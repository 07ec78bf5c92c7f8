"""Take newly excluded categories out of stored profiles, without waiting for each user's next search."""

from collections.abc import Iterator

import numpy as np

from interests.profiles.values import scan_users
from streaming.pipeline.writer import ProfileWriter
from streaming.store.metadata import Metadata
from streaming.store.transaction import KEEP_EXPIRY

AT_ONCE = 1_000


def sweep(writer: ProfileWriter, metadata: Metadata) -> Iterator[None]:
    """Each step does a few profiles. The metadata notes the end, so a sweep cut short runs again."""
    lists, keys = writer.config.lists, writer.config.keys
    outdated = str(sorted(one for one, names in lists.names.items() if not set(names) <= set(lists.current)))
    if metadata.read().get("swept", "[]") == outdated:
        return
    metadata.put("swept", "begun")
    for users in scan_users(writer.store.client, keys, AT_ONCE) if outdated != "[]" else ():
        transaction, names = writer.store.begin(), list(map(keys.user, users))
        for stored in transaction.attempts(names):
            profiles, _, stale = writer.decode(stored, names)
            stored.replace(stale, writer.encoder.encode(profiles, stale), np.full(len(stale), KEEP_EXPIRY))
        transaction.commit({})
        yield
    metadata.put("swept", outdated)
