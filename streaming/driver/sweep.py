"""Take newly excluded categories out of stored profiles, without waiting for each user's next search."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.store.metadata import Metadata
from streaming.store.transaction import Transaction

AT_ONCE = 1_000


def sweep(config: WriterConfig, writer: ProfileWriter, metadata: Metadata) -> Iterator[None]:
    """Each step does a few profiles. The metadata notes the end, so a sweep cut short runs again."""
    layouts = config.layouts
    tainted = sorted(one for one, new in layouts.successor.items() if set(layouts.names[one]) - set(layouts.names[new]))
    if metadata.read().get("swept", "[]") == str(tainted):
        return
    metadata.put("swept", "begun")

    def change(rows: np.ndarray, old: list[bytes | None]) -> tuple[np.ndarray, list[bytes]]:
        profiles = writer.codec.decode(old)
        stale = np.flatnonzero(np.isin(profiles.layout, tainted))
        new = writer.codec.encode(profiles) if len(stale) else []
        return stale, [new[row] for row in stale.tolist()]

    keys = writer.store.client.scan_iter(match=f"{config.keys.users}*", count=AT_ONCE) if tainted else iter(())
    while some := {key.decode() for key in islice(keys, AT_ONCE)}:
        write = Transaction(writer.store)
        write.update(sorted(some), change, config.settings.ttl_ms)
        write.commit({})
        yield
    metadata.put("swept", str(tainted))
