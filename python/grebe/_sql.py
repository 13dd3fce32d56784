"""Values and names as parts of a filter, in which they stay data."""

import datetime
import decimal
import re
import uuid
from typing import Any

import numpy as np

from grebe.errors import InvalidError

_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\?""", re.DOTALL)


def identifier(*path: str) -> str:
    """Quote a column's name, or the path to a struct's field."""
    return ".".join('"' + name.replace('"', '""') + '"' for name in path)


def literal(value: Any) -> str:
    """Quote a value. A float stays a double, so 0.1 does not equal a float32 0.1."""
    if isinstance(value, np.datetime64):
        return f"'{value}'"
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    match value:
        case None:
            return "NULL"
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return _signed(f"{value:d}")
        case float():
            return f"CAST('{float(value)!r}' AS DOUBLE)"
        case decimal.Decimal() if value.is_finite():
            return _signed(format(value, "f"))
        case str():
            return "'" + value.replace("'", "''") + "'"
        case uuid.UUID():
            return literal(value.bytes)
        case bytes():
            return "CAST('" + "".join(f"\\x{byte:02X}" for byte in value) + "' AS BLOB)"
        case datetime.datetime():
            kind = "TIMESTAMP" if value.utcoffset() is None else "TIMESTAMPTZ"
            return f"{kind} '{value.isoformat(' ')}'"
        case datetime.date():
            return f"DATE '{value.isoformat()}'"
        case datetime.time():
            return f"TIME '{value.isoformat()}'"
        case list() | tuple() | set() | frozenset():
            return "[" + ", ".join(map(literal, value)) + "]"
    raise InvalidError(f"a filter cannot hold the {type(value).__name__} {value!r}")


def _signed(number: str) -> str:
    # After a minus sign, a bare negative number would start a comment.
    return f"({number})" if number.startswith("-") else number


def where(template: str, *values: Any) -> str:
    """Put a value in place of each `?`, as in `where("caption = ? AND id IN ?", text, [1, 2])`."""
    marks = sum(token == "?" for token in _TOKENS.findall(template))
    if marks != len(values):
        raise InvalidError(f"the filter has {marks} question marks, but {len(values)} values were given")
    quoted = (f" {literal(value)} " for value in values)
    return _TOKENS.sub(lambda token: next(quoted) if token[0] == "?" else token[0], template)


def conjunction(*filters: str | None) -> str | None:
    # The line break ends a trailing comment.
    return " AND ".join(f"({part}\n)" for part in filters if part) or None
