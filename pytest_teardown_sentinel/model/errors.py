"""The one exception that commands turn into a message and exit status 2."""


class InputError(Exception):
    """Something that the user gave us cannot be used. The message names it and the cause."""
