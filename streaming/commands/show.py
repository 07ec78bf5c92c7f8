"""`interests show`."""

import msgspec

from interests.client import Client
from interests.errors import UserError
from interests.flags import Flags
from interests.profiles.connection import explained
from interests.profiles.profile import Profile
from interests.settings import RedisSettings


def show(*users: str, store: Flags[RedisSettings] = RedisSettings(), json: bool = False) -> None:
    """Print users' profiles.

    Parameters
    ----------
    users
        User ids.
    json
        Print a line of JSON for each user.
    """
    if not users:
        raise UserError("Name at least one user.")
    with explained(store.redis), Client(store.redis, store.prefix, store.password) as client:
        profiles = client.get_many(users)
    for user, profile in zip(users, profiles, strict=True):
        fields = msgspec.to_builtins(profile) if profile else {"top": [], "searches": 0}
        print(msgspec.json.encode({"user_id": user} | fields).decode() if json else _line(user, profile))


def _line(user: str, profile: Profile | None) -> str:
    if not profile:
        return f"{user}  no profile"
    top = "  ".join(f"{interest.category} {interest.score:.0%}" for interest in profile.top)
    return f"{user}  {top}  (searches: {profile.searches}, weight now: {profile.weight_at():.3g})"
