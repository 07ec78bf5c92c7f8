"""Take newly excluded categories out of stored profiles, without waiting for each user's next search."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from interests.catalog import Catalog
from interests.profiler import Profiler, Recipe
from interests.store import Write

AT_ONCE = 1_000


def sweep(recipe: Recipe, profiler: Profiler, catalog: Catalog) -> Iterator[None]:
    """Each step does a few profiles. The catalog notes the end, so a sweep cut short runs again."""
    layouts = recipe.layouts
    tainted = sorted(one for one, new in layouts.successor.items() if set(layouts.names[one]) - set(layouts.names[new]))
    if catalog.read().get("swept", "[]") == str(tainted):
        return
    catalog.put("swept", "begun")

    def change(rows: np.ndarray, old: list[bytes | None]) -> tuple[np.ndarray, list[bytes]]:
        profiles = profiler.codec.decode(old)
        stale = np.flatnonzero(np.isin(profiles.layout, tainted))
        new = profiler.codec.encode(profiles) if len(stale) else []
        return stale, [new[row] for row in stale.tolist()]

    keys = profiler.store.client.scan_iter(match=f"{recipe.keys.users}*", count=AT_ONCE) if tainted else iter(())
    while some := {key.decode() for key in islice(keys, AT_ONCE)}:
        write = Write(profiler.store)
        write.update(sorted(some), change, recipe.settings.ttl_ms)
        write.commit({})
        yield
    catalog.put("swept", str(tainted))
