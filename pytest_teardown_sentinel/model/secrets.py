"""Keeps passwords out of what we record: by their place in a command line, and then by value."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence

MASK = "***"
_PASSWORD = r"pass(?:word|wd|phrase)|pwd"
#: The end of the name of an option or variable whose value is a secret.
_NAME = (
    rf"(?:{_PASSWORD}|secret|token|credentials?|(?:api|access|private|secret|auth|license)[-_]?key"
    r"|(?<![a-z])(?:pass|pw|auth)|(?<=--)key)"
)
_OPTION = rf"(?<![\w-])--?(?!no-|with|use-|skip-)[\w.-]{{0,60}}?{_NAME}"
_VALUE = r"""((?<=')[^'\n]+|(?<=")[^"\n]+|[^\s'"&;]+)"""
#: In each, the group is the secret. These are safe to apply to a traceback.
_IN_TEXT = (
    r"://[^\s:/@]{0,200}:([^\s/]{1,500})@",
    rf"""{_OPTION}(?:=| +(?!-)|['"], (?!['"]-))['"]?{_VALUE}""",
    r"""\b(?:authorization|api-key|private-token)['"]?: *['"]?"""
    r"""(?:(?:basic|bearer|token) +)?([^\s'"]+)""",
    rf"""[?&][\w.-]{{0,60}}?{_NAME}=([^\s'"&]+)""",
    rf"""(?:{_PASSWORD})['"]?(?: = |=|: )['"]{_VALUE}""",
)
_IN_ARGUMENT = (
    r"^[^ ]*?://[^\s:/@]{0,200}:(.+)@",
    r"://([\w-]{20,200})@",
    rf"^(?:{_OPTION}|(?:--?[\w-]+=)?[\w.]{{0,60}}?{_NAME})=((?:(?![ ;]\w+=).)+)",
    rf"""{_NAME}['"]?(?:=|: ?(?=['"]))['"]?{_VALUE}""",
    r"\b(?:mysql\w*|mariadb)\b.{0,500}? -p(\S+)",
    r"\b(?:sshpass -p ?|curl\b.{0,500}? (?:-u|--user)[ =]\S+?:|redis-cli\b.{0,500}? -a )(\S+)",
    *_IN_TEXT,
)
#: The short options of common programs, which only their program tells from any other.
_SHORT = {"mysql": "-p", "mariadb": "-p", "sshpass": "-p", "redis-cli": "-a", "curl": "-u"}
#: Without one of these, a text has nothing for the patterns, which then need not be compiled.
_HINTS = ("@", "pass", "pw", "secret", "token", "cred", "key", "auth", " -p", " -u", " -a ")
_SHORTEST = 4

KNOWN: dict[str, None] = {}


def _spans(text: str, patterns: Iterable[str]) -> list[tuple[int, int]]:
    lower, spans = text.lower(), list[tuple[int, int]]()
    for pattern in patterns if any(hint in lower for hint in _HINTS) else ():
        spans += [found.span(1) for found in re.finditer(pattern, text, re.IGNORECASE)]
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            start, end = joined[-1][0], max(end, joined.pop()[1])
        joined.append((start, end))
    return joined


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return MASK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _secret_spans(args: Sequence[str]) -> list[list[tuple[int, int]]]:
    program = os.path.basename(args[0]) if args else ""
    short = next((flag for name, flag in _SHORT.items() if program.startswith(name)), None)
    spans = []
    for before, arg in zip(["", *args], args, strict=False):
        named = before[:1] == "-" and _spans(f"{before}=x", _IN_ARGUMENT[2:3]) and "=" not in before
        is_value = arg[:1] not in "-" and not os.path.exists(arg.partition("::")[0])
        if (named and is_value) or before == short:
            spans.append([(0, len(arg))])
        elif short and arg.startswith(short) and arg != short:
            spans.append([(len(short), len(arg))])
        elif "::" in arg and not is_value and arg[:1] != "-":  # a test's id
            spans.append([])
        else:
            spans.append(_spans(arg, _IN_ARGUMENT))
    return spans


def masked_args(args: Sequence[str]) -> list[str]:
    return [_without(arg, spans) for arg, spans in zip(args, _secret_spans(args), strict=True)]


def secrets_in(args: Sequence[str]) -> list[str]:
    """One for each mask in `masked_args`, in order."""
    pairs = zip(args, _secret_spans(args), strict=True)
    return [arg[start:end] for arg, spans in pairs for start, end in spans]


def remember(args: Sequence[str], environment: Mapping[str, str]) -> None:
    """From now on this process masks these secrets wherever they come back."""
    values = secrets_in(args)
    endings = ("PASSWORD", "PASSWD", "_PASS", "_PWD", "SECRET", "TOKEN", "_KEY", "PASSPHRASE")
    for name, value in environment.items():
        if name.upper().endswith(endings) and len(value) >= 2 * _SHORTEST and value[0] != "/":
            values.append(value)
        elif "://" in value and "@" in value:
            values += secrets_in([value])
    KNOWN.update(dict.fromkeys(value for value in values if len(value) >= _SHORTEST))


def is_secret_name(name: str) -> bool:
    """Of a variable or a key, anywhere in a dotted path."""
    return re.search(rf"{_NAME}|key(?![a-z])|cookie|session|dsn", name, re.IGNORECASE) is not None


def _is_unmistakable(secret: str) -> bool:
    """A password such as "postgres" is also an ordinary word."""
    letters = secret.replace("_", "").replace("-", "")
    return len(secret) >= 2 * _SHORTEST and not (letters.isalpha() and letters.islower())


def scrubbed(text: str) -> str:
    """For a message, a traceback or a program's output."""
    for secret in sorted(KNOWN, key=len, reverse=True):
        for form in {secret, repr(secret)[1:-1]}:
            if form in text and _is_unmistakable(secret):
                text = text.replace(form, MASK)
            elif form in text:
                text = re.sub(rf"(?<!\w){re.escape(form)}(?!\w)", MASK, text)
    return _without(text, _spans(text, _IN_TEXT))


def scrubbed_id(nodeid: str) -> str:
    """A test may be parametrised with one. Each gets a number, so that ids stay distinct."""
    for number, secret in enumerate(KNOWN, 1):
        if secret in nodeid and _is_unmistakable(secret):
            name, bracket, parameters = nodeid.partition("[")
            nodeid = name + bracket + parameters.replace(secret, f"{MASK}{number}")
    return nodeid
