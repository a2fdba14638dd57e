"""Reads typed values back from JSON, and checks each field on the way in.

`decode(Report, data)` builds a decoder from the annotations of `Report` and of the types that it
holds. It understands structs, dataclasses, lists, `X | None`, `Literal`, text, numbers and
booleans. Writing needs no code: `json.dumps(value, default=fields_of)` does it.
"""

from __future__ import annotations

import json
import math
import sys
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from .errors import InputError
from .kinds import OPEN_VOCABULARIES
from .structs import REQUIRED, Struct

T = TypeVar("T")
_Decoder = Callable[[Any], Any]
#: No number that we store comes near this, and larger ones would overflow a database.
_INTEGER_LIMIT = 2**64


class ShapeError(InputError):
    """The data is JSON, but not of the expected shape."""


def parse_json(data: bytes | str) -> Any:
    """Parse JSON, or raise `InputError`. Bytes may be UTF-8, UTF-16 or UTF-32."""
    try:
        return json.loads(data)
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"it is not valid JSON ({error})") from None


def decode(expected: type[T], data: object) -> T:
    """Build a value of the expected type from parsed JSON, or raise `ShapeError`.

    Unknown keys are ignored, since a later release may add some.
    """
    decoder = _decoder_for(typing.cast(Any, expected))
    return typing.cast(T, decoder(data))


@cache
def _decoder_for(expected: Any) -> _Decoder:
    """Return the function that checks and converts the data of one type."""
    origin = typing.get_origin(expected)
    arguments = typing.get_args(expected)
    if origin in (types.UnionType, typing.Union):
        return _optional_decoder(arguments[0])
    if expected in OPEN_VOCABULARIES:
        return _decode_text
    if origin is typing.Literal:
        return _literal_decoder(arguments)
    if origin is list and arguments[0] is str:
        return _decode_texts
    if origin is list:
        return _list_decoder(arguments[0])
    if expected in _SCALAR_DECODERS:
        return _SCALAR_DECODERS[expected]
    return _record_decoder(expected)


def _mismatch(expected: str, found: object) -> ShapeError:
    """Return the error for a value of the wrong type."""
    if isinstance(found, list | dict):
        return ShapeError(f"expected {expected}, found {type(found).__name__}")
    return ShapeError(f"expected {expected}, found {repr(found)[:40]}")


def _decode_text(data: object) -> str:
    if type(data) is not str:
        raise _mismatch("text", data)
    return data


def _decode_texts(data: object) -> list[str]:
    """Check a list of texts without a call for each, since there may be 100,000 node ids."""
    if type(data) is not list or not set(map(type, data)) <= {str}:
        raise _mismatch("a list of texts", data)
    return data


def _decode_integer(data: object) -> int:
    if type(data) is not int or abs(data) >= _INTEGER_LIMIT:
        raise _mismatch("an integer", data)
    return data


def _decode_number(data: object) -> float:
    if type(data) is float and math.isfinite(data):
        return data
    if type(data) is int and abs(data) < _INTEGER_LIMIT:
        return float(data)
    raise _mismatch("a number", data)


def _decode_boolean(data: object) -> bool:
    if type(data) is not bool:
        raise _mismatch("true or false", data)
    return data


_SCALAR_DECODERS: dict[type, _Decoder] = {
    str: _decode_text,
    int: _decode_integer,
    float: _decode_number,
    bool: _decode_boolean,
}


def _optional_decoder(expected: Any) -> _Decoder:
    """Return the decoder of `expected | None`."""
    decode_present = _decoder_for(expected)

    def decode_optional(data: object) -> object:
        if data is None:
            return None
        return decode_present(data)

    return decode_optional


def _literal_decoder(allowed: tuple[str, ...]) -> _Decoder:
    """Return a decoder that accepts only these texts."""

    def decode_literal(data: object) -> object:
        if data not in allowed:
            raise _mismatch(" or ".join(allowed), data)
        return data

    return decode_literal


def _list_decoder(item_type: Any) -> _Decoder:
    """Return the decoder of `list[item_type]`."""
    decode_item = _decoder_for(item_type)

    def decode_list(data: object) -> object:
        if type(data) is not list:
            raise _mismatch("a list", data)
        return [decode_item(item) for item in data]

    return decode_list


def _record_decoder(record_type: Any) -> _Decoder:
    """Return the decoder of a struct or a dataclass."""
    if issubclass(record_type, Struct):
        defaults = record_type.FIELDS
    else:  # a dataclass is always stored with all of its fields
        defaults = dict.fromkeys(record_type.__dataclass_fields__, REQUIRED)
    required = {name for name, default in defaults.items() if default is REQUIRED}
    field_decoders = {}
    for owner in record_type.__mro__:
        for name, annotation in vars(owner).get("__annotations__", {}).items():
            if name in defaults:
                field_decoders[name] = _decoder_for_annotation(annotation, owner.__module__)

    def decode_record(data: object) -> object:
        if type(data) is not dict:
            raise _mismatch("an object", data)
        if not required <= data.keys():
            raise ShapeError(f"{min(required - data.keys())} is missing")
        values = {}
        for name, value in data.items():
            if name not in field_decoders:
                continue
            try:
                values[name] = field_decoders[name](value)
            except ShapeError as error:
                raise ShapeError(f"{name}: {error}") from None
        return record_type(**values)

    return decode_record


@cache
def _decoder_for_annotation(annotation: str, module: str) -> _Decoder:
    """Return the decoder for the text of an annotation in one of our modules.

    `typing.get_type_hints` would take longer than all the rest of reading a short journal.
    """
    return _decoder_for(eval(annotation, vars(sys.modules[module])))
