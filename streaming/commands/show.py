"""`interests show`."""

from contextlib import closing

import msgspec

from interests.client import Client
from interests.errors import UserError
from interests.flags import Flags
from interests.profiles.connection import connect, explained
from interests.profiles.keys import Keys
from interests.profiles.profile import Interest, Profile
from interests.settings import RedisSettings


def show(*users: str, store: Flags[RedisSettings] = RedisSettings(), json: bool = False, all: bool = False) -> None:
    """Print users' profiles.

    Parameters
    ----------
    users
        User ids.
    json
        Print a line of JSON for each user.
    all
        Print everything that is stored about each user, as a line of JSON, for an access request.
    """
    if not users:
        raise UserError("Name at least one user.")
    if all:
        _show_all(users, store)
        return
    with explained(store.redis), Client(store.redis, store.prefix, store.password) as client:
        profiles = client.get_many(users)
    for user, profile in zip(users, profiles, strict=True):
        fields = msgspec.to_builtins(profile) if profile else {"top": [], "searches": 0}
        print(msgspec.json.encode({"user_id": user} | fields).decode() if json else _line(user, profile))


def _show_all(users: tuple[str, ...], store: RedisSettings) -> None:
    from streaming.pipeline.stored import read_profiles  # Needs NumPy, which a plain `show` does not.

    with explained(store.redis), closing(connect(store.redis, store.password)) as client:
        batches = read_profiles(client, Keys(store.prefix), users)
        found = {user: batch.describe(row) for batch in batches for row, user in enumerate(batch.users)}
    for user in users:
        print(msgspec.json.encode({"user_id": user, "stored": user in found} | found.get(user, {})).decode())


def _line(user: str, profile: Profile | None) -> str:
    if not profile:
        return f"{user}  no profile"
    top = _shares(profile.top) + (f"  | by parent: {_shares(profile.parents)}" if profile.parents else "")
    return f"{user}  {top}  (searches: {profile.searches}, weight now: {profile.weight_at():.3g})"


def _shares(interests: list[Interest]) -> str:
    return "  ".join(f"{interest.category} {interest.score:.0%}" for interest in interests)
