"""The error that bad input raises."""


class InputError(Exception):
    """Something that the user gave us cannot be used. The message names it and the cause.

    It is the one exception that commands turn into a message and exit status 2.
    """
