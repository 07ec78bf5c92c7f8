"""The errors that a user can mend, and those that the stream mends by itself."""


class UserError(Exception):
    """A mistake in input, settings or surroundings. The message names the cause and any way out."""


class RetryableError(Exception):
    """Something changed or failed under a write. Nothing wrong was stored; start again from what Redis holds."""
