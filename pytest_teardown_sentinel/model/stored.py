"""Reads typed values back from JSON, checking each field on the way in."""

from __future__ import annotations

import json
import math
import sys
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from .structs import REQUIRED

T = TypeVar("T")
_Decoder = Callable[[Any], Any]


class InputError(Exception):
    """Something that the user gave us cannot be used. The message names it and the cause.

    It is the one exception that commands turn into a message and exit status 2.
    """


class ShapeError(InputError):
    """The data is JSON, but not of the expected shape."""


def parse_json(data: bytes | str) -> Any:
    """Like json.loads, which also recognises a byte order mark, UTF-16 and UTF-32."""
    try:
        return json.loads(data)
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"it is not valid JSON ({error})") from None


def decode(kind: type[T], data: object) -> T:
    """Build a struct from data. Unknown keys are ignored: later releases may add some."""
    return typing.cast(T, _decoder(typing.cast(Any, kind))(data))


def _mismatch(expected: str, found: object) -> ShapeError:
    shown = type(found).__name__ if isinstance(found, list | dict) else repr(found)[:40]
    return ShapeError(f"expected {expected}, found {shown}")


@cache
def _decoder(kind: Any) -> _Decoder:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if hasattr(kind, "FIELDS") or hasattr(kind, "__dataclass_fields__"):
        return _struct_decoder(kind)
    if origin in (types.UnionType, typing.Union):
        present = _decoder(arguments[0])
        return lambda data: None if data is None else present(data)
    if origin is typing.Literal:
        return _checked(" or ".join(arguments), lambda data: data in arguments)
    if origin is list and arguments[0] is str:  # there may be 100,000 ids
        fits = lambda data: type(data) is list and {*map(type, data)} <= {str}  # noqa: E731
        return _checked("a list of texts", fits)
    if origin is list:
        item, is_list = _decoder(arguments[0]), _checked("a list", lambda d: type(d) is list)
        return lambda data: [item(entry) for entry in is_list(data)]
    return {str: _text, int: _integer, float: _number, bool: _boolean}[kind]


def _checked(expected: str, accepts: Callable[[Any], bool]) -> _Decoder:
    def check(data: Any) -> Any:
        if not accepts(data):
            raise _mismatch(expected, data)
        return data

    return check


_integer = _checked("an integer", lambda data: type(data) is int and abs(data) < 2**64)
_boolean = _checked("true or false", lambda data: type(data) is bool)


def _text(data: object) -> str:
    if type(data) is not str:
        raise _mismatch("text", data)
    return data


def _number(data: Any) -> float:
    if type(data) is float and math.isfinite(data):
        return data
    if type(data) is int and abs(data) < 2**64:
        return float(data)
    raise _mismatch("a number", data)


@cache
def _decoder_for(annotation: str, module: str) -> _Decoder:
    """`typing.get_type_hints` would take longer than all the rest of reading a short journal."""
    return _decoder(eval(annotation, vars(sys.modules[module])))


def _struct_decoder(kind: Any) -> _Decoder:
    defaults = getattr(kind, "FIELDS", None)
    if defaults is None:  # of a dataclass, every field is stored
        defaults = dict.fromkeys(kind.__dataclass_fields__, REQUIRED)
    decoders = {
        name: _decoder_for(annotation, owner.__module__)
        for owner in kind.__mro__
        for name, annotation in vars(owner).get("__annotations__", {}).items()
        if name in defaults
    }
    required = {name for name, default in defaults.items() if default is REQUIRED}

    def build(data: object) -> Any:
        if type(data) is not dict:
            raise _mismatch("an object", data)
        if not required <= data.keys():
            raise ShapeError(f"{min(required - data.keys())} is missing")
        values = {}
        for name, value in data.items():
            if name in decoders:
                try:
                    values[name] = decoders[name](value)
                except ShapeError as error:
                    raise ShapeError(f"{name}: {error}") from None
        return kind(**values)

    return build
