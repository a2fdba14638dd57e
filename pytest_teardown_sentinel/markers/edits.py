"""Sets `threadleak_exclude` in the text of pytest's configuration file, be it TOML or INI."""

from __future__ import annotations

import re
from collections.abc import Iterable

import tomlkit
from tomlkit.items import String, Table

from ..model.report import MarkerAdvice
from ..system.source_edits import lines_of

_KEY = "threadleak_exclude"
#: Where pytest's settings are: in pytest.toml, and in the two forms of pyproject.toml.
_TOML_TABLES = (("pytest",), ("tool", "pytest"), ("tool", "pytest", "ini_options"))
#: The same in pytest.ini and tox.ini, and in setup.cfg.
_INI_SECTIONS = ("[pytest]", "[tool:pytest]")
_INI_SETTING = rf"\s*{_KEY}\s*[=:]"
#: An indented line continues the value above it, unless it is a comment.
_INI_CONTINUATION = r"[ \t]+[^\s#;]"


def combined_pattern(existing: str, all_advice: Iterable[MarkerAdvice]) -> str | None:
    """Return a regex for the names that are excluded now or should be, or None if none is new."""
    patterns = [advice.pattern for advice in all_advice if advice.pattern]
    if not patterns:
        return None
    if existing:
        patterns.insert(0, existing)
    return "|".join(dict.fromkeys(patterns))


def setting(pattern: str, *, toml: bool) -> str:
    """Return the line that excludes the threads whose names match a pattern."""
    value = _toml_string(pattern).as_string() if toml else pattern
    return f"{_KEY} = {value}"


def set_exclude(text: str, pattern: str, *, toml: bool) -> str | None:
    """Return a file's text with the setting added or replaced, or None if that is not safe."""
    if "\n" in pattern:
        return None
    newline = "\r\n" if "\r\n" in text else "\n"
    if toml:
        return _set_in_toml(text, pattern, newline)
    return _set_in_ini(text, pattern, newline)


def _toml_string(pattern: str) -> String:
    """Return a pattern as a literal string if it can be one, so that no backslash is doubled."""
    return tomlkit.string(pattern, literal=pattern.isprintable() and "'" not in pattern)


def _set_in_toml(text: str, pattern: str, newline: str) -> str | None:
    if not text.endswith("\n"):  # or tomlkit would end the last line in its own way
        text += newline
    document = tomlkit.parse(text)
    tables = _pytest_tables(document)
    if len(tables) != 1:
        return None
    value = _toml_string(pattern)
    value.trivia.trail = newline
    _set_above_closing_comments(tables[0], value)
    return document.as_string()


def _set_above_closing_comments(table: Table, value: String) -> None:
    """Set our key in a table. The comments at its end stay there, as they are about the next."""
    items = table.value.body
    closing = []
    while items and items[-1][0] is None:  # comments and empty lines have no key
        closing.append(items.pop())
    table[_KEY] = value
    items.extend(reversed(closing))


def _pytest_tables(document: tomlkit.TOMLDocument) -> list[Table]:
    """Return the tables for pytest's settings that have a header line of their own."""
    tables = []
    for names in _TOML_TABLES:
        found: object = document
        for name in names:
            found = found.get(name) if isinstance(found, dict) else None
        if isinstance(found, Table) and not found.is_super_table():
            tables.append(found)
    return tables


def _set_in_ini(text: str, pattern: str, newline: str) -> str | None:
    """Edit the lines, since `configparser` would lose the file's comments."""
    lines = lines_of(text)
    headers = [index for index, line in enumerate(lines) if _is_ini_header(line)]
    if len(headers) != 1:
        return None
    header = headers[0]
    new_line = setting(pattern, toml=False) + newline
    start = _index_of_ini_setting(lines, header)
    if start is None:
        lines[header] = lines[header].rstrip("\r\n") + newline  # it may be the last, with no end
        lines.insert(header + 1, new_line)
        return "".join(lines)
    end = start + 1
    while end < len(lines) and re.match(_INI_CONTINUATION, lines[end]):
        end += 1
    lines[start:end] = [new_line]
    return "".join(lines)


def _is_ini_header(line: str) -> bool:
    return line.partition("#")[0].strip() in _INI_SECTIONS


def _index_of_ini_setting(lines: list[str], header: int) -> int | None:
    """Return where the section that begins at `header` has our setting, if it does."""
    for index in range(header + 1, len(lines)):
        if lines[index].startswith("["):
            break
        if re.match(_INI_SETTING, lines[index]):
            return index
    return None
