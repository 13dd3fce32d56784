"""Ray Data's expressions as filters. Ray evaluates them with Arrow, in which NaN is unordered."""

import math

import pyarrow as pa
from ray.data.expressions import BinaryExpr, ColumnExpr, Expr, LiteralExpr, UnaryExpr

from grebe._pushdown import comparable, is_text, type_at
from grebe._sql import identifier, literal

_COMPARISONS = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def translate(expr: Expr, schema: pa.Schema) -> str | None:
    """Return a filter that is true, false and null exactly where expr is, or None."""
    if isinstance(expr, UnaryExpr):
        return _unary(expr.op.value, expr.operand, schema)
    if not isinstance(expr, BinaryExpr):
        return None
    op = expr.op.value
    if op in ("and", "or"):
        left, right = translate(expr.left, schema), translate(expr.right, schema)
        return left and right and f"({left} {op.upper()} {right})"
    if not (isinstance(expr.left, ColumnExpr) and isinstance(expr.right, LiteralExpr)):
        return None
    column, type, value = identifier(expr.left.name), type_at(schema, [expr.left.name]), expr.right.value
    if type is None:
        return None
    if op == "in" and isinstance(value, list) and (pa.types.is_integer(type) or is_text(type)):
        exact = value and all(comparable(type, item) for item in value)
        return f"coalesce({column} IN ({', '.join(map(literal, value))}), FALSE)" if exact else None
    if op not in _COMPARISONS or not comparable(type, value):
        return None
    test = f"{column} {_COMPARISONS[op]} {literal(value)}"
    if isinstance(value, float) and math.isnan(value):
        return None
    return f"({test} AND NOT isnan({column}))" if isinstance(value, float) and op in ("gt", "ge") else test


def _unary(op: str, operand: Expr, schema: pa.Schema) -> str | None:
    if op == "not":
        inner = translate(operand, schema)
        return inner and f"(NOT ({inner}))"
    if op in ("is_null", "is_not_null") and isinstance(operand, ColumnExpr):
        known = type_at(schema, [operand.name]) is not None
        return f"{identifier(operand.name)} {op.replace('_', ' ').upper()}" if known else None
    return None
