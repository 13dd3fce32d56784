"""What the engines' filter translations share. They push a test only where the server agrees exactly."""

import datetime
import decimal
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow import types


def type_at(schema: pa.Schema, path: Sequence[str]) -> pa.DataType | None:
    """Return the type of a column or a struct's field, or None if there is no such thing."""
    found = pa.struct(list(schema))
    for name in path:
        if not types.is_struct(found) or found.get_field_index(name) < 0:
            return None
        found = found.field(name).type
    return found


def is_text(type: pa.DataType) -> bool:
    return bool(types.is_string(type) or types.is_large_string(type) or types.is_string_view(type))


def comparable(type: pa.DataType, value: Any) -> bool:
    """Report whether value is of the column's own kind, so that neither side is converted or rounded."""
    match value:
        case bool():
            return bool(types.is_boolean(type))
        case int():
            return bool(types.is_integer(type)) and -(2**63) <= value < 2**64
        case float():
            # It is sent as a double, to which every float32 widens exactly, as in both engines.
            return bool(types.is_float32(type) or types.is_float64(type))
        case str():
            return is_text(type)
        case decimal.Decimal():
            return bool(types.is_decimal128(type) and type.scale >= 0 and value.is_finite())
        case datetime.datetime():
            zoned = value.utcoffset() is not None
            return bool(types.is_timestamp(type) and type.unit == "us" and zoned == (type.tz is not None))
        case datetime.date():
            return bool(types.is_date32(type))
    return False
