"""URLs as they may be shown."""

import re

# A password may hold an unescaped @ or /, so the login runs to the last @. After `:8020/` comes a path, though.
_LOGIN = re.compile(r"://(?:[^/\s]*:(?!\d+/)\S*|[^/\s]*)@")


def without_password(text: str) -> str:
    """The text, with the login taken out of each URL in it."""
    return _LOGIN.sub("://", text)
