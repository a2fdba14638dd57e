"""Keeps secrets out of everything that we store. This is the only module that masks.

A secret is recognised in two ways. By its place: the password of a URL, or the value of an option
such as `--token`. And by its value: once this process has learnt that `hunter22` is a secret, from
the command line or an environment variable, `scrub` masks it wherever it comes back.

Always scrub a text before cutting it, or the cut could leave half a secret that nothing matches.
"""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from os import stat  # bound now, since a test may mock os.stat and count the calls
from urllib.parse import unquote

from ..model.structs import Struct

MASK = "***"
ADDRESS_MASK = "(e-mail address)"
_Span = tuple[int, int]

_PASSWORD = r"pass(?:word|wd|phrase)|pwd"
#: The end of the name of an option whose value is a secret.
_NAME = (
    rf"(?:{_PASSWORD}|secret|token|credentials?|(?:api|access|private|secret|auth|license)[-_]?key"
    r"|(?<![a-z])(?:pass|pw|auth)|(?<=--)key)"
)
_OPTION = rf"(?<![\w-])--?(?!no-|with|use-|skip-)[\w.-]{{0,60}}?{_NAME}"
_VALUE = r"""((?<=')[^'\n]+|(?<=")[^"\n]+|[^\s'"&;]+)"""
#: In each of these, the group is the secret. They are safe to apply to a traceback.
_PLACES_IN_TEXT = (
    r"://[^\s:/@]{0,200}:([^\s/]{1,500})@",
    r"://([\w-]{20,200})@",
    rf"""{_OPTION}(?:=| +(?!-)|['"], ?(?!['"]-))['"]?{_VALUE}""",
    r"""\b(?:authorization|api-key|private-token)['"]?: *['"]?"""
    r"""(?:(?:basic|bearer|token) +)?([^\s'"]+)""",
    rf"""[?&][\w.-]{{0,60}}?{_NAME}=([^\s'"&]+)""",
    rf"""(?:{_PASSWORD})['"]?(?: = |=|: )['"]{_VALUE}""",
)
_URL_PASSWORD = r"^[^ ]*?://[^\s:/@]{0,200}:(.+)@"
_ASSIGNMENT = rf"^(?:{_OPTION}|(?:--?[\w-]+=)?[\w.]{{0,60}}?{_NAME})=((?:(?![ ;]\w+=).)+)"
#: An argument holds no source code, so these can be bolder.
_PLACES_IN_ARGUMENT = (
    _URL_PASSWORD,
    _ASSIGNMENT,
    rf"""{_NAME}['"]?(?:=|: ?(?=['"]))['"]?{_VALUE}""",
    r"\b(?:mysql\w*|mariadb)\b.{0,500}? -p(\S+)",
    r"\b(?:sshpass -p ?|curl\b.{0,500}? (?:-u|--user)[ =]\S+?:|redis-cli\b.{0,500}? -a )(\S+)",
    *_PLACES_IN_TEXT,
)
#: A database's location is a URL, or a list of libpq's `keyword = value` pairs.
_PLACES_IN_LOCATION = (_URL_PASSWORD, r"password\s*=\s*('[^']*'|[^&\s]+)")
#: The short options of common programs, which only their program tells from any other.
_SHORT_OPTIONS = {"mysql": "-p", "mariadb": "-p", "sshpass": "-p", "redis-cli": "-a", "curl": "-u"}
#: Without one of these, a text has nothing for the patterns, which then need not be compiled.
_HINTS = ("@", "pass", "pw", "secret", "token", "cred", "key", "auth", " -p", " -u", " -a ")
#: How the name of an environment variable that holds a secret ends, before any number.
_VARIABLE_ENDINGS = (
    *("PASSWORD", "PASSWD", "PASSPHRASE", "_PASS", "_PWD"),
    *("SECRET", "TOKEN", "_KEY", "APIKEY", "_KEY_BASE", "CREDENTIALS"),
)
#: But not an image's name, such as logo@2x.png.
_EMAIL_ADDRESS = r"(?<![\w.+-])[\w.+-]{1,64}(?:@|%40)(?!\dx\.)[\w-]{1,63}(?:\.[\w-]{1,63})+"
_RANDOM_LOOKING = r"(?=\w*\d)(?=\w*[a-zA-Z])\w{12,}|[\w+/=-]{32,}"

#: Masking a shorter value would destroy more text than it protects.
_SHORTEST_SECRET = 4
#: From this length on, a value that is no plain word cannot be in a text by chance.
_UNMISTAKABLE_LENGTH = 8
#: The least that must be left of a secret beside pytest's "..." for us to recognise it.
_SHORTEST_REMAINDER = 5
#: And the least that we recognise of its start or its end anywhere else.
_SHORTEST_PIECE = 20
_ELLIPSIS = "..."


class Secret(Struct):
    """A value that this process has learnt to mask."""

    value: str
    label: str
    """Its variable's name, or its number on the command line. It keeps masked test ids distinct."""


class _Known:
    """The secrets that this process has learnt, each by its value."""

    def __init__(self) -> None:
        self.all: dict[str, Secret] = {}
        self.at_start: dict[str, Secret] = {}
        self.in_ids: dict[str, Secret] = {}
        self.ids_are_settled = False


_known = _Known()


# Learning


def learn_at_start(args: Sequence[str], environment: Mapping[str, str]) -> None:
    """Learn the secrets in the command line and the environment that this process started with."""
    in_arguments = []
    for arg, spans in zip(args, _spans_by_place(args), strict=True):
        in_arguments += [arg[start:end] for start, end in spans if end - start >= _SHORTEST_SECRET]
    for number, value in enumerate(dict.fromkeys(in_arguments), 1):
        learn(Secret(value, str(number)))
    for name, value in environment.items():
        learn_variable(name, value)
    _known.at_start = dict(_known.all)


def learn_variable(name: str, value: str) -> list[Secret]:
    """Learn the secrets that an environment variable holds, and return those that are new."""
    found = [Secret(secret, name) for secret in _secrets_of_variable(name, value)]
    return [secret for secret in found if learn(secret)]


def learn(secret: Secret) -> bool:
    """Mask this value from now on. Return False if it was known already."""
    if secret.value in _known.all:
        return False
    _known.all[secret.value] = secret
    if not _known.ids_are_settled and _is_unmistakable(secret.value):
        for spelling in _spellings(secret.value):
            _known.in_ids[spelling] = secret
    return True


def settle_ids() -> None:
    """Keep later secrets out of test ids. Call it after collection, since an id may not change."""
    _known.ids_are_settled = True


def _secrets_of_variable(name: str, value: str) -> list[str]:
    """Return the secrets in a variable: its value if its name says so, or a URL's password."""
    if name.upper().rstrip("0123456789_").endswith(_VARIABLE_ENDINGS):
        if len(value) < _UNMISTAKABLE_LENGTH or _is_path(value):
            return []
        # A traceback or a diff shows each line of a key by itself.
        lines = [line.strip() for line in value.splitlines() if not line.startswith("-----")]
        return [value, *filter(_is_unmistakable, lines)]
    if "://" in value and "@" in value:
        spans = _spans(value, _PLACES_IN_ARGUMENT)
        return [value[start:end] for start, end in spans if end - start >= _SHORTEST_SECRET]
    return []


def _is_path(value: str) -> bool:
    """Tell the path of a key file from a base64 key that begins with a slash, as one in 64 does."""
    if not value.startswith("/") or value.startswith("//"):
        return False
    if "." in value:  # base64 has none
        return True
    top_folder = value.split("/")[1]
    try:
        stat(f"/{top_folder}")
    except (OSError, ValueError):
        return False
    return True


def _is_unmistakable(secret: str) -> bool:
    """Return False for a password such as "postgres", which is also an ordinary word."""
    letters = secret.replace("_", "").replace("-", "")
    is_plain_word = letters.isalpha() and letters.islower()
    return len(secret) >= _UNMISTAKABLE_LENGTH and not is_plain_word


# Text


def scrub(text: str) -> str:
    """Mask the secrets in a message, a traceback or a program's output."""
    for secret in sorted(_known.all, key=len, reverse=True):
        text = _without_value(text, secret)
    return _masked(text, _spans(text, _PLACES_IN_TEXT))


def mask_addresses(text: str) -> str:
    """Mask e-mail addresses, for text that is kept for long: the history and quarantine file."""
    if "@" not in text and "%40" not in text:
        return text
    return re.sub(_EMAIL_ADDRESS, ADDRESS_MASK, text)


def scrub_id(nodeid: str) -> str:
    """Mask the secrets among a test's parameters."""
    for spelling, secret in _known.in_ids.items():
        if spelling in nodeid:
            name, bracket, parameters = nodeid.partition("[")
            nodeid = name + bracket + parameters.replace(spelling, MASK + secret.label)
    return nodeid


def may_be_secret(name: str, text: str) -> bool:
    """Guess whether a text in the program's own state is a secret, by its name or by its looks."""
    if re.search(rf"{_NAME}|key(?![a-z])|cookie|session|dsn", name, re.IGNORECASE):
        return True
    return re.search(_RANDOM_LOOKING, text) is not None


def _without_value(text: str, secret: str) -> str:
    """Mask one secret. One that could be an ordinary word is masked only as a whole word."""
    unmistakable = _is_unmistakable(secret)
    for spelling in _spellings(secret):
        if spelling not in text:
            continue
        if unmistakable:
            text = text.replace(spelling, MASK)
        else:
            text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", MASK, text)
    if unmistakable:
        text = _without_pieces(text, secret)
    return text


@functools.cache
def _spellings(secret: str) -> tuple[str, ...]:
    """Return the secret as it is, and as `repr`, a test's id, JSON and a URL escape it."""
    in_url = secret.replace("/", "%2F").replace("+", "%2B").replace("=", "%3D").replace("@", "%40")
    in_id = secret.encode("unicode_escape").decode("ascii")
    spellings = (secret, repr(secret)[1:-1], in_id, json.dumps(secret)[1:-1], in_url)
    return tuple(dict.fromkeys(spellings))


def _without_pieces(text: str, secret: str) -> str:
    """Mask the start and end of a secret that was shortened, as pytest does: `'kqZrW...cJdFg'`."""
    lengths = range(len(secret) - 1, _SHORTEST_REMAINDER - 1, -1)
    if secret[:_SHORTEST_REMAINDER] in text:
        for length in lengths:
            after = "" if length >= _SHORTEST_PIECE else _ELLIPSIS
            text = text.replace(secret[:length] + after, MASK + after)
    if secret[-_SHORTEST_REMAINDER:] in text:
        for length in lengths:
            before = "" if length >= _SHORTEST_PIECE else _ELLIPSIS
            text = text.replace(before + secret[-length:], before + MASK)
    return text


# Command lines


def masked_args(args: Sequence[str]) -> list[str]:
    """Return a command line with its secrets masked.

    Secrets that were learnt later do not count, so that the result is the same throughout a run.
    """
    masked = []
    for arg, spans in zip(args, _spans_by_place(args), strict=True):
        arg = _masked(arg, spans)
        if not _names_a_test(arg):
            for secret in filter(_is_unmistakable, _known.at_start):
                arg = arg.replace(secret, MASK)
        masked.append(arg)
    return masked


def secrets_behind(masked: str, real: str) -> list[str] | None:
    """Return what each mask in an argument stands for, or None if `real` is another argument."""
    pattern = "(.+?)".join(re.escape(part) for part in masked.split(MASK))
    found = re.fullmatch(pattern, real, re.DOTALL)
    return list(found.groups()) if found else None


def _spans_by_place(args: Sequence[str]) -> list[list[_Span]]:
    """Return, for each argument, the stretches that are secrets because of where they stand."""
    program = os.path.basename(args[0]) if args else ""
    short_option = None
    for name, option in _SHORT_OPTIONS.items():
        if program.startswith(name):
            short_option = option
    previous_args = ["", *args]
    return [
        _spans_in_argument(arg, previous, short_option)
        for previous, arg in zip(previous_args, args, strict=False)
    ]


def _spans_in_argument(arg: str, previous: str, short_option: str | None) -> list[_Span]:
    """Return the secret stretches of one argument. `short_option` is its program's, as in `-p`."""
    whole = [(0, len(arg))]
    if previous == short_option:
        return whole
    if short_option and arg.startswith(short_option) and arg != short_option:
        return [(len(short_option), len(arg))]
    if _names_a_test(arg):
        return []
    is_value = bool(arg) and not arg.startswith("-") and not os.path.exists(arg)
    if is_value and _takes_a_secret(previous):
        return whole
    return _spans(arg, _PLACES_IN_ARGUMENT)


def _takes_a_secret(arg: str) -> bool:
    """Return True for an option such as `--token`, whose value is the next argument."""
    return arg.startswith("-") and "=" not in arg and bool(_spans(f"{arg}=x", [_ASSIGNMENT]))


def _names_a_test(arg: str) -> bool:
    file, separator, _ = arg.partition("::")
    return bool(separator) and not arg.startswith("-") and os.path.exists(file)


# Databases


def mask_location(location: str) -> str:
    """Return a database's URL or connection string with its password masked."""
    return _masked(location, _spans(location, _PLACES_IN_LOCATION))


def scrub_error_about(location: str, message: str) -> str:
    """Mask a location's password in its driver's error, which may quote any piece of it."""
    for start, end in _spans(location, _PLACES_IN_LOCATION):
        password = location[start:end]
        pieces = {password, unquote(password), *re.split(r"[@/:?#&]", password)}
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            message = message.replace(piece, MASK)
    return message


# Finding and masking stretches


def _spans(text: str, patterns: Iterable[str]) -> list[_Span]:
    """Return where the patterns' groups match, in order, with overlapping ones joined."""
    lowered = text.lower()
    if not any(hint in lowered for hint in _HINTS):
        return []
    found = []
    for pattern in patterns:
        found += [match.span(1) for match in re.finditer(pattern, text, re.IGNORECASE)]
    joined: list[_Span] = []
    for start, end in sorted(found):
        if joined and start <= joined[-1][1]:
            earlier_start, earlier_end = joined.pop()
            joined.append((earlier_start, max(end, earlier_end)))
        else:
            joined.append((start, end))
    return joined


def _masked(text: str, spans: list[_Span]) -> str:
    """Return the text with a mask in place of each of these stretches, which are in order."""
    kept = []
    position = 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    kept.append(text[position:])
    return MASK.join(kept)
