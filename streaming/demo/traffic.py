"""The demo's made-up searches."""

import math
import random
import tomllib
from importlib.resources import files

_SEARCHES = tomllib.loads(files(__package__).joinpath("searches.toml").read_text(encoding="utf-8"))
USERS: dict[str, list[str]] = _SEARCHES["users"]
QUERIES: dict[str, list[str]] = _SEARCHES["queries"]
NO_CATEGORY = ""
CROWD = 2_000


def opening_searches() -> list[tuple[str, str]]:
    """(user, query): six searches for each user's main interest, three for the next, two for the last, one for none.

    None begins with the one before it, so the stream takes none for a repeat.
    """
    return [
        (user, query)
        for user, interests in USERS.items()
        for category, count in zip([*interests, NO_CATEGORY], (6, 3, 2, 1), strict=True)
        for query in QUERIES[category][:count]
    ]


def crowd_searches(seconds: float, span: float) -> list[tuple[str, str]]:
    """What other users search for during `span` seconds. The rate rises and falls, and some topics are more popular."""
    rate = 200 + 90 * math.sin(seconds / 9) + 40 * math.sin(seconds / 2.3)
    popularity = [1 / (rank + 3) if category else 0.1 for rank, category in enumerate(QUERIES)]
    topics = random.choices(list(QUERIES.values()), popularity, k=round(rate * span))
    return [(f"u{random.randrange(100, 100 + CROWD)}", random.choice(queries)) for queries in topics]
