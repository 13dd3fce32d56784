"""Spark's filters as the server's. The two agree on nulls, on NaN and on the order of text."""

import pyarrow as pa
from pyspark.sql import datasource as spark

from grebe._pushdown import comparable, type_at
from grebe._sql import identifier, literal

_TEMPLATES = {
    "IsNull": "{} IS NULL",
    "IsNotNull": "{} IS NOT NULL",
    "EqualTo": "{} = {}",
    "EqualNullSafe": "{} IS NOT DISTINCT FROM {}",
    "LessThan": "{} < {}",
    "LessThanOrEqual": "{} <= {}",
    "GreaterThan": "{} > {}",
    "GreaterThanOrEqual": "{} >= {}",
    "In": "{} IN ({})",
    "StringStartsWith": "starts_with({}, {})",
    "StringEndsWith": "ends_with({}, {})",
    "StringContains": "contains({}, {})",
}


def translate(filter: spark.Filter, schema: pa.Schema) -> str | None:
    """Return a filter that passes exactly the same rows, or None to leave the test to Spark."""
    if isinstance(filter, spark.Not):
        inner = translate(filter.child, schema)
        return inner and f"NOT ({inner})"
    template, path = _TEMPLATES.get(type(filter).__name__), getattr(filter, "attribute", ())
    column = type_at(schema, path)
    if template is None or column is None:
        return None
    if not hasattr(filter, "value"):
        return template.format(identifier(*path))
    values = list(filter.value) if isinstance(filter, spark.In) else [filter.value]
    if not values or not all(comparable(column, value) for value in values):
        return None
    # Whether Spark's IN takes -0.0 for 0.0 depends on the length of the list.
    if isinstance(filter, spark.In) and pa.types.is_floating(column):
        return None
    return template.format(identifier(*path), ", ".join(map(literal, values)))
