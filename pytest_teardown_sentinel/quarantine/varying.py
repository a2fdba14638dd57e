"""Replaces what varies by nature in a failure's message with `#`, and nothing else.

A port, a duration, an id, an address or a temporary path differs each time the same thing goes
wrong. Any other number may be all that tells two failures apart, as in `429 == 200` and
`500 == 200`, so it stays. In doubt a value stays too: the entry then covers too little, which is
red and easy to mend, and never too much.
"""

from __future__ import annotations

import re

from ..model.secrets import mask_addresses

NUMBER = r"(?:(?<![\w)\]])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?"

#: Each of these becomes one `#`, wherever it stands.
_TOKENS = (
    r"(?<![^\s'\"])[^\s'\"]*(?:pytest-of-|\\Temp\\)[^\s'\"]+",
    r"(?:/private)?/(?:tmp|var/folders)/[^\s'\"]+",
    r"\btmp[a-z0-9_]{8}\b",  # a name that tempfile has made
    r"(?<= at )0x[0-9a-fA-F]+|0x[0-9a-fA-F]{9,}",  # a shorter one is a flag or an error code
    r"(?<=\.\.\.)[0-9a-fx]+(?=>)",  # the end of an address that pytest has shortened
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    r"\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}\b",  # a digest or a random id
    r"(?<![\w.])(?:1\d{9}|\d{13,})(?:\.\d+)?\b",  # a timestamp, an id() or a thread's ident
)
_TIME_UNIT = r"[nuµm]?s|secs?|(?:milli|micro)?seconds?|min|minutes?"
_IDENTIFIED = r"port|pid|tid|fd|id|ident|process|thread|worker|task|job|descriptor"
#: In each of these, every number becomes `#`.
_PHRASES = (
    rf"(?<![\w.])\d+(?:\.\d+)?(?:e-\d+)? ?(?:{_TIME_UNIT})\b",
    r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d)?|(?<![\w:])\d{1,2}:\d\d:\d\d(?:[.,]\d+)?",
    r"#T?#?:#:\d\d(?:[.,]\d+)?",  # the seconds after a date that is masked already
    r"\b(?:datetime|date|time|timedelta)\([\w=, -]*",
    r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}\b(?::\d+|['\"], \d+)?",  # an IP address, and its port
    r"(?:(?<=localhost)|(?<=\])):\d+|(?<=[A-Za-z]):\d{4,5}\b",  # the port after a host
    r"(?:(?<=localhost)|(?<=::1))['\"], \d+",
    rf"(?i:(?<![a-z])(?:{_IDENTIFIED})s?['\"]?(?:=|: ?| #?|-)['\"]?)\d+",
    r"(?<=\bgw)\d+|(?<=Executor-)\d+_\d+",  # xdist's workers, and a pool's
    r"\.py(?::|\", line )\d+",  # lines move
)
_DURATION_WORDS = {"elapsed", "duration", "took", "latency", "seconds", "secs", "millis", "ms"}
_DURATION_WORDS |= {"time", "runtime", "timeout", "delay", "waited", "perf", "monotonic"}
#: These name a time only where it is compared with a limit.
_MOMENT_WORDS = {"start", "started", "began", "end", "now", "t0", "t1", "t2", "dt", "deadline"}
_INEQUALITY = r" [<>]=? |(?:less|greater) than"
_FRACTION = r"(?<![\w.])\d+(?:\.\d+(?:e-\d+)?|e-\d+)"


def mask_tokens(text: str) -> str:
    """Mask what is recognised by its own form: addresses, random ids and temporary paths."""
    return re.sub("|".join(_TOKENS), "#", mask_addresses(text))


def mask_varying(message: str, statement: str = "") -> str:
    """Mask all that varies by nature. `statement` is the source of the assertion that failed."""
    message = mask_tokens(message)
    for phrase in _PHRASES:
        message = re.sub(phrase, lambda found: mask_numbers(found[0]), message)
    return _mask_measured_times(message, statement)


def mask_numbers(text: str) -> str:
    """Mask every number."""
    return re.sub(NUMBER, "#", text)


def _mask_measured_times(message: str, statement: str) -> str:
    """Mask durations that have no unit. In `assert 0.73 < 0.5` only the source shows it is one."""
    headline = message.partition("\n")[0]
    words = _words(f"{statement} {headline}")
    has_limit = re.search(_INEQUALITY, headline) is not None
    if has_limit and words & (_DURATION_WORDS | _MOMENT_WORDS):
        return mask_numbers(message)
    if words & _DURATION_WORDS:
        return re.sub(_FRACTION, "#", message)
    return message


def _words(text: str) -> set[str]:
    """Return the words of a text, with `snake_case` and `camelCase` names taken apart."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z][a-z0-9]*|[A-Z]+", text)}
