"""A small stand-in for `dataclasses`, for the types that a run loads before its first test.

Defining those as dataclasses would delay every run noticeably; `benchmarks/shortcuts.py` times
both ways. A type that only a command loads is an ordinary dataclass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**_):
        """Do nothing at run time. The real one tells mypy that a `Struct` is like a dataclass."""
        return lambda cls: cls


S = TypeVar("S", bound="Struct")
#: Stands in `Struct.FIELDS` for the default of a field that has none.
REQUIRED = object()


class _DefaultFactory:
    """A default that is made afresh for each instance."""

    def __init__(self, make: Callable[[], object]) -> None:
        self.make = make


def field(*, default_factory: Callable[[], object]) -> Any:
    """Declare a field whose default is made afresh for each instance, as for a dataclass."""
    return _DefaultFactory(default_factory)


class _StructType(type):
    """Turns a class's annotated names into slots, and gives it `FIELDS` and `__init__`."""

    def __new__(
        cls,
        name: str,
        bases: tuple[type[Struct], ...],
        body: dict[str, Any],
        *,
        kw_only: bool = False,
        eq: bool = True,
        **options: Any,
    ) -> _StructType:
        inherited = {}
        own = {}
        if bases:  # else it is `Struct` itself, which has no fields
            inherited = bases[0].FIELDS
            for field_name in body.get("__annotations__", {}):
                own[field_name] = body.pop(field_name, REQUIRED)
        body["__slots__"] = tuple(own)
        body["FIELDS"] = inherited | own
        body["__init__"] = _make_init(body["FIELDS"], kw_only=kw_only)
        if not eq:
            body["__eq__"] = object.__eq__
            body["__hash__"] = object.__hash__
        return super().__new__(cls, name, bases, body, **options)


def _make_init(defaults: dict[str, object], *, kw_only: bool) -> Any:
    """Compile an `__init__` that takes these fields, as `dataclasses` does."""
    parameters = ["self"]
    if kw_only:
        parameters.append("*")
    statements = []
    for name, default in defaults.items():
        if default is REQUIRED:
            parameters.append(name)
        else:
            parameters.append(f"{name}=defaults[{name!r}]")
        if isinstance(default, _DefaultFactory):
            statements.append(f"if type({name}) is _DefaultFactory: {name} = {name}.make()")
        statements.append(f"self.{name} = {name}")
    body = "\n    ".join(statements) or "pass"
    namespace: dict[str, Any] = {"defaults": defaults, "_DefaultFactory": _DefaultFactory}
    exec(f"def __init__({', '.join(parameters)}):\n    {body}", namespace)
    return namespace["__init__"]


@dataclass_transform(field_specifiers=(field,))
class Struct(metaclass=_StructType):
    """The base of a class that is declared like a dataclass, by its annotated fields.

    A subclass may pass `kw_only=True`, or `eq=False` to compare by identity. Its module needs
    `from __future__ import annotations`.
    """

    FIELDS: ClassVar[dict[str, object]]
    """Each field's default, or `REQUIRED`, by its name."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and fields_of(self) == fields_of(other)

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in fields_of(self).items()]
        return f"{type(self).__name__}({', '.join(shown)})"


def fields_of(value: object) -> dict[str, Any]:
    """Return the fields of a struct or a dataclass, by their names.

    It goes one level deep. As the `default` of `json.dumps`, it encodes every level.
    """
    if isinstance(value, Struct):
        return {name: getattr(value, name) for name in value.FIELDS}
    return dict(vars(value))


def replace(value: S, /, **changes: object) -> S:
    """Return a shallow copy of a struct, with these fields changed."""
    return type(value)(**(fields_of(value) | changes))
