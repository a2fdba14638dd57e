"""Replaces what varies by nature in a failure's message with `#`, and nothing else.

A port, a duration, an id, an address or a temporary path differs each time the same thing goes
wrong. Any other number may be all that tells two failures apart, as in `429 == 200` and
`500 == 200`, so it stays. In doubt a value stays too: the entry then covers too little, which is
red and easy to mend, and never too much.

That is `mask_varying`. `mask_broadly` and `mask_for_digest` are coarser, and mask every number.
They differ in small ways, and each must stay as it is, since users have stored what they made.
"""

from __future__ import annotations

import re
import time

from ..system.secrets import mask_addresses

NUMBER = r"(?:(?<![\w)\]])-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?"

#: A date or a timestamp within a year or two of this moment has probably come from the clock.
_NOW = time.time()
_YEAR_SECONDS = 365.25 * 86_400
_THIS_YEAR = 1970 + int(_NOW / _YEAR_SECONDS)
_RECENT_YEAR = "|".join(str(_THIS_YEAR + offset) for offset in (-1, 0, 1))
_TIMESTAMP = r"(?<![\w.])\d{10}(?:\.\d+)?\b"
_TEMPORARY_PATH = (
    r"(?<![^\s'\"])[^\s'\"]*(?:pytest-of-|\\Temp\\)[^\s'\"]+"
    r"|(?:/private)?/(?:tmp|var/folders)/[^\s'\"]+"
)
#: Each of these becomes one `#`, wherever it stands.
_TOKENS = (
    r"\btmp[a-z0-9_]{8}\b",  # a name that tempfile has made
    r"(?<= at )0x[0-9a-fA-F]+|0x[0-9a-fA-F]{9,}",  # a shorter one is a flag or an error code
    # What is left of an address or an id beside the "..." where it was shortened.
    r"(?<![\w-])[0-9a-fx-]{4,}(?=\.\.\.)|(?<=\.\.\.)[0-9a-fx-]{4,}(?![\w-])",
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    r"\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}\b",  # a digest or a random id
    r"(?<![\w.])\d{13,}\b",  # an id(), a thread's ident, or a timestamp in milliseconds
)
_TIME_UNIT = r"[nuµm]?s|secs?|(?:milli|micro)?seconds?|min|minutes?"
_IDENTIFIED = r"port|p?pid|parent|tid|fd|id|ident|process|thread|worker|task|job|descriptor"
#: In each of these, every number becomes `#`.
_PHRASES = (
    rf"(?<![\w.])\d+(?:\.\d+)?(?:e-\d+)? ?(?:{_TIME_UNIT})\b",
    rf"\b(?:{_RECENT_YEAR})-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?)?",
    r"(?<![\w:])\d{1,2}:\d\d:\d\d(?:[.,]\d+)?",
    rf"\b(?:(?:datetime|date)\((?:{_RECENT_YEAR})|time\(|timedelta\()[\w=, -]*",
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
#: Addresses, temporary paths, UUIDs, digests and every number.
_BROADLY = (
    r"0x[0-9a-fA-F]+|[^\s'\"]*pytest-of-[^\s'\"]+|(?:/private)?/(?:tmp|var/folders)/[^\s'\"]+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=[a-f]*\d)[0-9a-f]{8,}\b"
    rf"|{NUMBER}"
)
#: Addresses, any absolute path, digests and every run of digits.
_FOR_DIGEST = r"0x[0-9a-fA-F]+|(?:/[\w.@+-]+){2,}|\b[0-9a-f]{8,}\b|\d+"


def mask_broadly(text: str) -> str:
    """Mask every number and id, for the broad form of a failure's signature."""
    return re.sub(_BROADLY, "#", text)


def mask_for_digest(text: str) -> str:
    """Mask every number, id and absolute path, for a text that goes into a fault's digest."""
    return re.sub(_FOR_DIGEST, "#", text)


def mask_tokens(text: str) -> str:
    """Mask what is recognised by its own form: addresses, random ids and temporary paths."""
    text = re.sub(_TEMPORARY_PATH, _masked_path, mask_addresses(text))
    text = re.sub(_TIMESTAMP, _masked_if_recent, text)
    return re.sub("|".join(_TOKENS), "#", text)


def _masked_path(found: re.Match[str]) -> str:
    """Mask a temporary path, but keep the name of a file inside it, which the test has chosen."""
    *folders, name = re.split(r"[/\\]+", found[0].strip("/"))
    is_inside_a_folder = len(folders) > 1
    if is_inside_a_folder and "." in name:
        return "#/" + mask_numbers(mask_tokens(name))
    return "#"


def _masked_if_recent(found: re.Match[str]) -> str:
    """Mask a number of ten digits if, as seconds since the epoch, it is close to now."""
    return "#" if abs(float(found[0]) - _NOW) < 2 * _YEAR_SECONDS else found[0]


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
        # Below it, a whole number such as a response's status is no time unless it is the value.
        details = message.removeprefix(headline)
        details = re.sub(rf"(?<= ){NUMBER}(?= = )|{_FRACTION}", "#", details)
        return mask_numbers(headline) + details
    if words & _DURATION_WORDS:
        return re.sub(_FRACTION, "#", message)
    return message


def _words(text: str) -> set[str]:
    """Return the words of a text, with `snake_case` and `camelCase` names taken apart."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z][a-z0-9]*|[A-Z]+", text)}
