"""`interests status`."""

import msgspec

from interests.client import Client
from interests.flags import Flags
from interests.profiles.connection import explained
from interests.profiles.profile import epoch_ms
from interests.settings import RedisSettings


def status(*, store: Flags[RedisSettings] = RedisSettings(), max_lag: int | None = None, json: bool = False) -> int:
    """Say whether the stream is alive and how far behind. Exits with 0 if it is running, else with 1.

    Parameters
    ----------
    max_lag
        Also exit with 1 if the stream is more than this many records behind.
    json
        Print the whole heartbeat as JSON.
    """
    with explained(store.redis), Client(store.redis, store.prefix, store.password) as client:
        beat = client.status()
    if json:
        fields = msgspec.to_builtins(beat) if beat else {}
        print(msgspec.json.encode({"alive": bool(beat and beat.alive)} | fields).decode())
    elif beat:
        state = beat.state if beat.alive or beat.state == "stopped" else "dead"
        print(
            f"{state}, last heard {(epoch_ms() - beat.at) / 1000:.0f} s ago: {beat.lag:,} records behind, "
            f"{beat.rate:,.0f} a second, {beat.counted:,} counted, {beat.abstained:,} abstained, "
            f"{sum(beat.rejected.values()):,} rejected, model {beat.model}"
            + f"\nwarning: {beat.warning}"
            * bool(beat.warning)
        )
    else:
        print(f"No stream has run under the prefix {store.prefix!r}.")
    return 0 if beat and beat.alive and beat.state == "running" and (max_lag is None or beat.lag <= max_lag) else 1
