"""The one exception that users are meant to see."""


class CounterdError(Exception):
    """A problem that the user can fix. The message is one line: the cause, then the way out."""
