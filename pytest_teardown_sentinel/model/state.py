"""What `diagnose` and a trial say to each other about the state that tests leave behind.

The command sends a `StateRequest` as the variation "state". The trial answers with evidence: a
`StateItem` for each thing that has changed, or a `StateOrigin` for each that it was to follow.
"""

from __future__ import annotations

from typing import Literal

from .structs import Struct, field

VARIATION = "state"
#: The topics of the evidence.
CHANGED = "changed"
ORIGIN = "origin"
#: How a value is shown that does not exist.
UNSET = "unset"

#: "contents" is a container as a whole, and "setting" one of `Setting`.
StateKind = Literal[
    "attribute",
    "key",
    "contents",
    "cache",
    "counter",
    "environment",
    "logger",
    "setting",
    "file",
    "table",
]
#: The settings of a process that no module shows as an attribute.
Setting = Literal[
    "the working directory",
    "the event loop",
    "logging.disable",
    "the locale",
    "the decimal context",
    "the recursion limit",
    "the default socket timeout",
]
#: The folders that a file's path may be relative to.
FileRoot = Literal["rootdir", "temporary", "basetemp", "home"]


class FixtureSite(Struct):
    """A fixture, and where it is defined."""

    name: str
    scope: str
    file: str = ""
    """Relative to the rootdir. Empty unless the fixture is the project's own."""
    line: int = 0
    seconds: float = 0.0
    """How long its set-up took."""


class StateItem(Struct, kw_only=True):
    """One thing that has changed. Its `address` finds it again in another process."""

    kind: StateKind
    path: list[str]
    """The way to what holds it, such as ["shop", ".Cart", ".rates"], or a `FileRoot`.

    Joined, it is a Python expression, unless a step has no spelling and stands in angle brackets.
    """
    key: str = ""
    """Which part of that it is, such as an attribute's name. Empty for the whole."""
    name: str = ""
    """What to call it in a message."""
    old: str = ""
    new: str = ""
    """A plain value is shown as a literal, unless it is long or may be secret.

    For a file, `old` is "file" or "folder", and `new` is "created", "changed" or "deleted".
    """
    module: str = ""
    """What must be imported for `path` to be an expression. For a table, its Django model."""
    source: str = ""
    """That module's file, relative to the rootdir, if it is the project's."""
    fixture: FixtureSite | None = None
    """The fixture, shared by several tests, whose value, folder or database holds it."""
    container: str = ""
    """For "contents", the kind of container: list, set, deque or bytearray."""
    is_patch: bool = False
    """`unittest.mock.patch` has put the new value there, and was not stopped."""

    @property
    def address(self) -> tuple[str, ...]:
        return (self.kind, *self.path, self.key)

    @property
    def is_import(self) -> bool:
        """Whether it is a module that has been imported."""
        return self.path == ["sys", ".modules"] and (self.old, self.new) == (UNSET, "a module")

    @property
    def is_inside_a_function(self) -> bool:
        """Whether a default argument or a closure holds it, which only that function should use."""
        insides = (".__defaults__", ".__kwdefaults__", ".__closure__")
        return any(step.startswith(insides) for step in self.path)


class StateOrigin(Struct, kw_only=True):
    """Where an item was changed."""

    address: list[str]
    test: str
    fixture: FixtureSite | None = None
    """The fixture that was being set up."""
    lines: list[str] = field(default_factory=list)
    """Each FILE:LINE of the project's on the stack, the outermost first."""


class StateRequest(Struct, kw_only=True):
    """What a trial is to do about state. Each action begins by noting how things are.

    - "watch": before the last test, say what has changed.
    - "watch-fixtures": say so after the set-up of each fixture that tests share.
    - "put-back": before the last test, give `items` their old values.
    - "locate": say which line changes each of `items`.
    """

    action: Literal["watch", "watch-fixtures", "put-back", "locate"]
    start: int = 0
    """How many tests run before things are noted."""
    items: list[StateItem] = field(default_factory=list)


def file_item(root: FileRoot, path: str, how: str, *, is_folder: bool) -> StateItem:
    """Return the item for a file, whose path is relative to `root`."""
    noun = "folder" if is_folder else "file"
    name = _describe_file(root, path, noun)
    return StateItem(kind="file", path=[root], key=path, name=name, old=noun, new=how)


def _describe_file(root: FileRoot, path: str, noun: str) -> str:
    if root == "home":
        return f"{noun} ~/{path}"
    if root == "rootdir":
        return f"{noun} {path}"
    if root == "basetemp":
        return f"{noun} {path} in pytest's temporary folder"
    return f"temporary {noun} {path}"
