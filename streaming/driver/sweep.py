"""Take newly excluded categories out of stored profiles, without waiting for each user's next search."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.store.metadata import Metadata

AT_ONCE = 1_000


def sweep(config: WriterConfig, writer: ProfileWriter, metadata: Metadata) -> Iterator[None]:
    """Each step does a few profiles. The metadata notes the end, so a sweep cut short runs again."""
    lists = config.lists
    outdated = sorted(one for one, new in lists.successor.items() if set(lists.names[one]) - set(lists.names[new]))
    if metadata.read().get("swept", "[]") == str(outdated):
        return
    metadata.put("swept", "begun")
    keys = writer.store.client.scan_iter(match=f"{config.keys.users}*", count=AT_ONCE) if outdated else iter(())
    while some := {key.decode() for key in islice(keys, AT_ONCE)}:
        transaction = writer.store.begin()
        for stored in transaction.attempts(sorted(some)):
            profiles = writer.codec.decode(stored.values)
            stale = np.flatnonzero(np.isin(profiles.list_id, outdated))
            stored.replace(stale, writer.codec.encode(profiles, stale), config.settings.ttl_ms)
        transaction.commit({})
        yield
    metadata.put("swept", str(outdated))
