"""An engine's test of rows as a tree, and the part of it that the server can answer exactly.

Calls have the names of Arrow's functions, and the meaning of SQL's: NaN equals itself and is greatest.
"""

import ctypes
import datetime
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from grebe._pushdown import comparable, type_at
from grebe._sql import identifier, literal


@dataclass(frozen=True)
class Field:
    path: tuple[str, ...]


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple["Node", ...] = ()


Node: TypeAlias = Call | Field | pa.Scalar
"""The second argument of is_in is a list."""

# A filter of so many characters is within the server's limits on bytes and on nodes.
_LONGEST = 2_000_000
_NANOSECOND_RANGE = 2**63 // 10**9 - 86400
_CHAINS = {"and_kleene": " AND ", "or_kleene": " OR "}
_TESTS = {"is_null": "{} IS NULL", "is_valid": "{} IS NOT NULL", "is_nan": "isnan({})"}
_COMPARISONS = {
    "equal": "{} = {}",
    "not_equal": "{} <> {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "greater": "{} > {}",
    "greater_equal": "{} >= {}",
    "is_in": "{} IN ({})",
    "starts_with": "starts_with({}, {})",
    "ends_with": "ends_with({}, {})",
    "match_substring": "contains({}, {})",
}


def terms(node: Node, chain: str = "and_kleene") -> Iterator[Node]:
    """Yield the operands of a chain of AND or OR, which can be deeper than Python's stack."""
    pending = [node]
    while pending:
        if isinstance(term := pending.pop(), Call) and term.function == chain:
            pending += reversed(term.arguments)
        else:
            yield term


def columns_of(*nodes: Node) -> Iterator[str]:
    pending = list(nodes)
    while pending:
        if isinstance(part := pending.pop(), Field):
            yield part.path[0]
        pending += getattr(part, "arguments", ())


def to_sql(node: Node, schema: pa.Schema) -> str | None:
    """Return a filter that is true, false and null exactly where node is, or None."""
    match node:
        case Call(function) if function in _CHAINS:
            parts = [to_sql(term, schema) or "" for term in terms(node, function)]
            return f"({_CHAINS[function].join(parts)})" if all(parts) else None
        case Call("invert", (operand,)):
            inner = to_sql(operand, schema)
            return inner and f"(NOT ({inner}))"
        case Call("if_else", (Call("is_valid") as test, then, otherwise)):
            when, yes, no = (to_sql(part, schema) for part in (test, then, otherwise))
            return when and yes and no and f"(({when} AND {yes}) OR (NOT ({when}) AND {no}))"
        case Call(function, (Field(path), *operands)) if (type := type_at(schema, path)) is not None:
            values = type.value_type if types.is_dictionary(type) else type
            return _test(function, Field(path), values, operands)
        case pa.BooleanScalar():
            return literal(node.as_py())
    return None


def split(tests: Iterable[Node], schema: pa.Schema) -> tuple[str | None, list[Node]]:
    """Return a filter of the tests that the server can answer, and the others."""
    written = [(test, to_sql(test, schema)) for test in tests]
    filter = " AND ".join(sql for _, sql in written if sql)
    if len(filter) > _LONGEST:
        return None, [test for test, _ in written]
    return filter or None, [test for test, sql in written if not sql]


def _test(function: str, field: Field, type: pa.DataType, operands: list[Node]) -> str | None:
    column = identifier(*field.path)
    if function in _TESTS:
        return _TESTS[function].format(column)
    if function not in _COMPARISONS or len(operands) != 1:
        return None
    (operand,) = operands
    if isinstance(operand, Field):
        # DuckDB adds this to let NaN through Arrow's comparisons.
        return f"{column} <> {column}" if operand == field and function == "not_equal" else None
    if not isinstance(operand, pa.Scalar) or not operand.is_valid:
        return None
    constants = [_constant(type, value) or "" for value in (operand if function == "is_in" else [operand])]
    return (
        _COMPARISONS[function].format(column, ", ".join(constants)) if constants and all(constants) else None
    )


def _constant(column: pa.DataType, scalar: pa.Scalar) -> str | None:
    """Return a literal that the server will compare with the column without rounding either."""
    if not scalar.is_valid:
        return None
    try:
        if types.is_timestamp(scalar.type):
            return _moment(column, scalar)
        value = scalar.as_py()
    except (OverflowError, ValueError):  # Neither Python nor a filter can spell a year past 9999.
        return None
    if types.is_float16(column):
        column = pa.float32()
    elif types.is_decimal(column) and not types.is_decimal256(column):
        column = pa.decimal128(column.precision, column.scale)
    elif isinstance(value, bytes):
        binary = (types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary)
        return literal(value) if any(test(column) for test in binary) else None
    elif isinstance(value, datetime.time):
        return (
            literal(value) if types.is_time(column) and "ns" not in (column.unit, scalar.type.unit) else None
        )
    return literal(value) if comparable(column, value) else None


def _moment(column: pa.DataType, scalar: pa.TimestampScalar) -> str | None:
    if not types.is_timestamp(column) or (column.tz is None) != (scalar.type.tz is None):
        return None
    digits = {"s": 0, "ms": 3, "us": 6, "ns": 9}[scalar.type.unit]
    seconds, nanoseconds = divmod(scalar.value * 10 ** (9 - digits), 10**9)
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=seconds)
    if column.unit == "ns":
        exact = column.tz is None and abs(seconds) < _NANOSECOND_RANGE
        return f"TIMESTAMP_NS '{moment}.{nanoseconds:09}'" if exact else None
    zone = None if column.tz is None else datetime.UTC
    return (
        None if nanoseconds % 1000 else literal(moment.replace(microsecond=nanoseconds // 1000, tzinfo=zone))
    )


def evaluate(node: Node, batch: pa.RecordBatch) -> Any:
    """Compute node with Arrow, in which NaN is unordered."""
    match node:
        case Field((column, *path)):
            return pc.struct_field(batch[column], path) if path else batch[column]
        case Call("is_in", (operand, values)):
            return pc.is_in(evaluate(operand, batch), values.values)  # type: ignore[union-attr]
        case Call(function) if function in _CHAINS:
            result, *rest = terms(node, function)
            result = evaluate(result, batch)
            for term in rest:
                result = pc.call_function(function, [result, evaluate(term, batch)])
            return result
        case Call(function, arguments):
            return pc.call_function(function, [evaluate(argument, batch) for argument in arguments])
    return node


def from_arrow(expression: pc.Expression) -> Node:
    """Take apart an expression, which pyarrow shows only in its pickled form.

    That is an IPC file. Its one row has the constants, and its metadata has the nodes in prefix order.
    """
    file = pa.ipc.open_file(expression.__reduce__()[1][0])
    constants, entries = file.get_batch(0), _metadata(file.schema)
    calls: list[list[Node]] = [[]]
    for key, value in entries:
        match key:
            case "call":
                calls.append([])
            case "end":
                arguments = calls.pop()
                calls[-1].append(Call(value, tuple(arguments)))
            case "field_ref":
                calls[-1].append(Field((value,)))
            case "nested_field_ref":
                calls[-1].append(Field(tuple(next(entries)[1] for _ in range(int(value)))))
            case "literal":
                calls[-1].append(constants[int(value)][0])
            case "options" if "value_set" in (options := constants[int(value)][0]):
                calls[-1].append(options["value_set"])
    return calls[0][0]


def _metadata(schema: pa.Schema) -> Iterator[tuple[str, str]]:
    """Read keys that repeat, as `schema.metadata` cannot, through Arrow's C data interface."""
    capsule = schema.__arrow_c_schema__()
    pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    at = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_schema")[2]
    texts, pairs = [], ctypes.c_int32.from_address(at).value
    at += 4
    for _ in range(2 * pairs):
        size = ctypes.c_int32.from_address(at).value
        texts.append(ctypes.string_at(at + 4, size).decode())
        at += 4 + size
    return zip(texts[::2], texts[1::2], strict=True)
