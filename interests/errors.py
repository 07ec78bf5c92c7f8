"""The error that a user can mend."""


class UserError(Exception):
    """A mistake in input, settings or surroundings. The message names the cause and, where there is one, the way out."""
