"""The errors that a user must fix, and those that the stream retries."""


class UserError(Exception):
    """A mistake in input, settings or surroundings. The message names the cause and any way out."""


class RetryableError(Exception):
    """Something changed or failed under a write. Nothing wrong was stored; start again from what Redis holds."""


class EngineError(Exception):
    """An engine failed for a reason that is not known to be transient."""
