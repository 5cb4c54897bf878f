"""Turns text into a field's value, by the rules of common/spec_fields.cc.

Bad text is a ValueError, whose message the caller prefixes with the key.
"""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches

from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor

_DECIMAL = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?\s*", re.ASCII | re.IGNORECASE)
_HEXADECIMAL = re.compile(r"\s*[+-]?0x[\da-f]{1,200}\s*", re.ASCII | re.IGNORECASE)
_RANGES = {
    FieldDescriptor.CPPTYPE_INT32: range(-(2**31), 2**31),
    FieldDescriptor.CPPTYPE_UINT32: range(2**32),
}


def from_text(field: FieldDescriptor, text: str) -> str | bool | int | float:
    if field.cpp_type == FieldDescriptor.CPPTYPE_STRING:
        return utf8(text)
    if field.enum_type is not None:
        return choice(field.enum_type, text)
    if field.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
        return boolean(text)
    if field.cpp_type in _RANGES:
        return _whole(text, _RANGES[field.cpp_type])
    if (value := number(text)) is None:
        raise ValueError(f"expected a number, not '{text}'")
    return value


def utf8(text: str) -> str:
    # What undecodable bytes become in paths and arguments.
    if re.search("[\ud800-\udfff]", text):
        raise ValueError(f"{text!r} is not UTF-8 text")
    return text


def number(text: str) -> float | None:
    """The finite number that `text` spells, if any."""
    if _HEXADECIMAL.fullmatch(text):
        return float.fromhex(text)
    return float(text) if _DECIMAL.fullmatch(text) and math.isfinite(float(text)) else None


def boolean(text: str) -> bool:
    if text.lower() in ("true", "t", "yes", "y", "1"):
        return True
    if text.lower() in ("false", "f", "no", "n", "0"):
        return False
    raise ValueError(f"expected true or false, not '{text}'")


def choice(enum: EnumDescriptor, text: str) -> int:
    """The value whose name is `text`: short, as in `bf16`, or whole, as in `PRECISION_BF16`."""
    unspecified, *values = enum.values
    prefix = unspecified.name.removesuffix("UNSPECIFIED")
    by_short_name = {value.name.removeprefix(prefix).lower(): value for value in values}
    for name, value in by_short_name.items():
        if text.lower() == name or text == value.name:
            return int(value.number)
    raise ValueError(f"'{text}' is not one of: {', '.join(by_short_name)}")


def unknown_key(name: str, known: Iterable[str]) -> str:
    """The complaint about `name`, with the known key that is most like it."""
    nearest = get_close_matches(name[:100].lower(), list(known), n=1, cutoff=0)
    return f"unknown key; did you mean '{nearest[0]}'?"


def _whole(text: str, allowed: range) -> int:
    value = number(text)
    if value is None or not value.is_integer():
        raise ValueError(f"expected a whole number, not '{text}'")
    if int(value) not in allowed:
        raise ValueError(f"{text} is too {'small' if value < 0 else 'large'}")
    return int(value)
