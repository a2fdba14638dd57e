"""The part of `dataclasses` that we use, for the types that a run loads before its first test.

`benchmarks/shortcuts.py` times building those both ways. What only a command loads is a dataclass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        return lambda kind: kind


S = TypeVar("S", bound="Struct")
REQUIRED = object()
_HOT = 50


class _Fresh:
    def __init__(self, make: Callable[[], object]) -> None:
        self.make = make


def field(*, default_factory: Callable[[], object]) -> Any:
    return _Fresh(default_factory)


class _Builder(type):
    """Turns the annotated names into slots, and keeps their defaults in `FIELDS`."""

    def __new__(
        cls, name: str, bases: tuple[type[Struct], ...], body: dict[str, Any], **options: Any
    ) -> _Builder:
        names = body.get("__annotations__", {}) if bases else {}
        own = {key: body.pop(key, REQUIRED) for key in names}
        body |= {"__slots__": tuple(own), "FIELDS": (bases[0].FIELDS if bases else {}) | own}
        body["__init__"] = _compiled_once_hot(options.pop("kw_only", False))
        if not options.pop("eq", True):
            body |= {"__eq__": object.__eq__, "__hash__": object.__hash__}
        return super().__new__(cls, name, bases, body, **options)


def _compiled_once_hot(kw_only: bool) -> Callable[..., None]:
    """Compiling takes as long as fifty calls of the general one, and most types get fewer."""
    calls = 0

    def general(self: Struct, *args: object, **kwargs: object) -> None:
        nonlocal calls
        fields, calls = self.FIELDS, calls + 1
        given = dict(zip(fields, args, strict=False), **kwargs)
        values = fields | given
        fits = len(values) == len(fields) and len(given) == len(args) + len(kwargs)
        if calls < _HOT and fits and not (kw_only and args):
            for name, value in values.items():
                if value is REQUIRED:
                    break
                setattr(self, name, value.make() if type(value) is _Fresh else value)
            else:
                return
        type(self).__init__ = compiled = _compile(fields, kw_only)  # type: ignore[method-assign]
        compiled(self, *args, **kwargs)  # which also names what is wrong with a call

    return general


def _compile(fields: dict[str, object], kw_only: bool) -> Any:
    parameters, lines = ["self", "*"] if kw_only else ["self"], []
    for name, default in fields.items():
        parameters.append(name if default is REQUIRED else f"{name}=FIELDS[{name!r}]")
        fresh = f"{name}.make() if type({name}) is _Fresh else "
        lines.append(f"self.{name} = {fresh if type(default) is _Fresh else ''}{name}")
    scope: dict[str, Any] = {"FIELDS": fields, "_Fresh": _Fresh}
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(lines) or 'pass'}", scope)
    return scope["__init__"]


@dataclass_transform(field_specifiers=(field,))
class Struct(metaclass=_Builder):
    """A subclass may pass `kw_only=True`, or `eq=False` to compare by identity.

    Its module needs `from __future__ import annotations`.
    """

    FIELDS: ClassVar[dict[str, object]]
    """The default of each, or REQUIRED."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fields_of(self) == fields_of(other)

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in fields_of(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"


def fields_of(value: object) -> dict[str, Any]:
    """One level of a struct or dataclass. As the `default` of json.dumps, it encodes all levels."""
    if isinstance(value, Struct):
        return {name: getattr(value, name) for name in value.FIELDS}
    return dict(vars(value))


def replace(value: S, /, **changes: object) -> S:
    return type(value)(**(fields_of(value) | changes))
