"""A table as a lazy frame. Polars orders NaN as the server does, and tests every row again."""

import io
import json
from collections.abc import Iterator
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source
from pyarrow import types

from grebe import _parallel
from grebe._predicate import Call, Field, Node, split, terms
from grebe._pushdown import type_at
from grebe._scanner import Scanner
from grebe._stream import ROW_ID
from grebe._types import conform, plain_decimal, retype

_UNKNOWN = Call("unknown")
_CONNECTIVES = {"And": "and_kleene", "LogicalAnd": "and_kleene", "Or": "or_kleene", "LogicalOr": "or_kleene"}
_COMPARISONS = {
    "Eq": "equal",
    "NotEq": "not_equal",
    "Lt": "less",
    "LtEq": "less_equal",
    "Gt": "greater",
    "GtEq": "greater_equal",
}
_TESTS = {"IsNull": "is_null", "IsNotNull": "is_valid", "IsNan": "is_nan"}
_AFFIXES = {"StartsWith": "starts_with", "EndsWith": "ends_with"}


def scan(scanner: Scanner) -> pl.LazyFrame:
    stored = scanner.schema
    shown = pa.schema([_shown(field) for field in stored])
    schema = pl.DataFrame(pa.table([pa.nulls(0, f.type) for f in shown], schema=shown)).schema
    # Polars orders an Enum by its categories, where the server would go by their text.
    testable = pa.schema([f for f in stored if not (types.is_dictionary(f.type) and f.type.ordered)])

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, rows: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        wanted = stored.names if columns is None else columns
        needed = dict.fromkeys([*wanted, *(() if predicate is None else predicate.meta.root_names())])
        read, part = pa.schema(map(shown.field, needed)), scanner._with(columns=list(needed) or [ROW_ID])
        if rows is not None:  # It counts rows before the predicate.
            batches = part._with(limit=rows).to_batches()
        else:
            batches = _parallel.batches(part._with(filter=_filter(predicate, testable)))
        for batch in batches:
            frame = pl.DataFrame(conform(batch, read))
            yield (frame if predicate is None else frame.filter(predicate))[wanted]

    return register_io_source(frames, schema=schema)


def _shown(field: pa.Field) -> pa.Field:
    return field if types.is_dictionary(field.type) else field.with_type(retype(field.type, plain_decimal))


def _filter(predicate: pl.Expr | None, schema: pa.Schema) -> str | None:
    if predicate is None:
        return None
    try:
        tree = _node(json.loads(predicate.meta.serialize(format="json")), schema)
        return split(terms(tree), schema)[0]
    except (pl.exceptions.PolarsError, RecursionError):
        return None


def _node(expr: Any, schema: pa.Schema) -> Node:
    """Read Polars' JSON. That has no stable form, so whatever is not recognised is left to Polars."""
    match expr:
        case {"BinaryExpr": {"left": left, "op": str(op), "right": right}} if op in _CONNECTIVES:
            return Call(_CONNECTIVES[op], (_node(left, schema), _node(right, schema)))
        case {"BinaryExpr": {"left": left, "op": str(op), "right": right}} if op in _COMPARISONS:
            return _test(_COMPARISONS[op], left, right, schema)
        case {"Function": {"input": inputs, "function": function}} if node := _call(function, inputs, schema):
            return node
    return _test("equal", expr, {"Literal": {"Scalar": {"Boolean": True}}}, schema)


def _call(function: Any, inputs: list[Any], schema: pa.Schema) -> Node | None:
    match function, inputs:
        case {"Boolean": "Not"}, [operand]:
            return Call("invert", (_node(operand, schema),))
        case {"Boolean": str(test)}, [operand] if test in _TESTS and (path := _path(operand)):
            type = type_at(schema, path)
            fits = type is not None and (test != "IsNan" or types.is_floating(type))
            return Call(_TESTS[test], (Field(path),)) if fits else None
        case {"Boolean": {"IsIn": {"nulls_equal": False}}}, [operand, values]:
            return _test("is_in", operand, values, schema)
        case {"Boolean": {"IsBetween": {"closed": closed}}}, [operand, low, high]:
            above = _test("greater_equal" if closed in ("Both", "Left") else "greater", operand, low, schema)
            below = _test("less_equal" if closed in ("Both", "Right") else "less", operand, high, schema)
            return Call("and_kleene", (above, below))
        case {"StringExpr": str(affix)}, [operand, text] if affix in _AFFIXES:
            return _test(_AFFIXES[affix], operand, text, schema)
        case {"StringExpr": {"Contains": {"literal": True}}}, [operand, text]:
            return _test("match_substring", operand, text, schema)
    return None


def _path(expr: Any) -> tuple[str, ...]:
    match expr:
        case {"Column": str(name)}:
            return (name,)
        case {"Function": {"input": [struct], "function": {"StructExpr": {"FieldByName": str(name)}}}}:
            return (*path, name) if (path := _path(struct)) else ()
    return ()


def _test(function: str, operand: Any, constant: Any, schema: pa.Schema) -> Node:
    """Return a test of a column against a constant of its own type, so that Polars converts neither."""
    path = _path(operand)
    type = type_at(schema, path) if path else None
    if type is None or not isinstance(constant, dict) or "Scalar" not in constant.get("Literal", ()):
        return _UNKNOWN
    try:
        value = pl.select(pl.Expr.deserialize(io.StringIO(json.dumps(constant)), format="json")).to_series()
    except pl.exceptions.PolarsError:  # JSON has no NaN or infinity.
        return _UNKNOWN
    given = value.dtype.inner if isinstance(value.dtype, pl.List) and function == "is_in" else value.dtype
    own = pl.Series(pa.nulls(0, retype(type, plain_decimal))).dtype
    if given != own or (function == "is_in") != isinstance(value.dtype, pl.List):
        return _UNKNOWN
    return Call(function, (Field(path), value.to_arrow()[0]))
