"""The Redis keys under one prefix."""

import re

from interests.errors import UserError


class Keys:
    def __init__(self, prefix: str) -> None:
        # Braces would be a Cluster hash tag, and `*?[` would be patterns to SCAN.
        if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,100}", prefix):
            raise UserError(f"The prefix {prefix!r} must be 1 to 100 letters, digits or any of _ . : -")
        self.prefix = prefix
        self.users = f"{prefix}:user:"
        self.metadata = f"{prefix}:catalog"
        self.status = f"{prefix}:status"
        self.erasures = f"{prefix}:erasures"

    def user(self, user: str | int) -> str:
        return f"{self.users}{user}"

    def progress(self, tag: int) -> str:
        return f"{self.prefix}:marker:{{{tag}}}"
