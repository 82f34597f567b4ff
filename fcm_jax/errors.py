"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Something a user can mend. The message names the file, the cause and the remedy."""
