"""The one exception that users are meant to see."""

import errno

_REMEDIES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT], "Free some space, or use another disk."),
    **dict.fromkeys([errno.EACCES, errno.EROFS], "Check the permissions, or use another folder."),
}


class InputError(ValueError):
    """Something a user can mend. The message names the file, the cause and the remedy."""


def describe_error(error: Exception) -> str:
    """The message for a user. The system's errors get their file and a remedy."""
    if isinstance(error, OSError) and error.filename and error.errno in _REMEDIES:
        return f"{error.filename}: {error.strerror}. {_REMEDIES[error.errno]}"
    return str(error)
