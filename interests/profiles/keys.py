"""The Redis keys under one prefix."""

import re

from interests.errors import UserError


class Keys:
    def __init__(self, prefix: str) -> None:
        # Braces would be a Cluster hash tag, and `*?[` would be patterns to SCAN.
        if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,100}(:rebuild-\d+)?", prefix):
            raise UserError(f"The prefix {prefix!r} must be 1 to 100 letters, digits or any of _ . : -")
        self.prefix = prefix
        self.is_rebuild = bool(re.search(r":rebuild-\d+$", prefix))
        self.users = f"{prefix}:user:"
        self.metadata = f"{prefix}:catalog"
        self.hours = f"{prefix}:hours:{{{self.metadata}}}"  # The hash tag puts it in the metadata's Cluster slot.
        self.status = f"{prefix}:status"
        self.erasures = f"{prefix}:erasures"

    def of_rebuild(self, rebuild: str) -> "Keys":
        """Where a rebuild gathers its profiles, until they replace these."""
        return Keys(f"{self.prefix}:rebuild-{rebuild}")

    def user(self, user: str | int) -> str:
        return f"{self.users}{user}"

    def progress(self, tag: int) -> str:
        return f"{self.prefix}:marker:{{{tag}}}"
