"""Arrow's types, narrowed to those that Spark has."""

import pyarrow as pa
from pyarrow import types
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import StructField

from grebe._columns import to_column
from grebe._pushdown import is_text
from grebe.errors import UnsupportedError

_WIDER = {
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.date64(): pa.date32(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def _narrow(type: pa.DataType) -> pa.DataType:
    if isinstance(type, pa.BaseExtensionType):
        return _narrow(type.storage_type)
    if types.is_dictionary(type):
        return _narrow(type.value_type)
    if types.is_map(type):
        return pa.map_(_narrow(type.key_type), _narrow(type.item_type))
    if types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type):
        return pa.list_(_narrow(type.value_type))
    if types.is_struct(type):
        return pa.struct([(field.name, _narrow(field.type)) for field in type])
    if types.is_fixed_size_binary(type):
        return pa.binary()
    if types.is_decimal(type) and type.precision <= 38:
        return pa.decimal128(type.precision, type.scale)
    return pa.string() if is_text(type) else _WIDER.get(type, type)


def spark_field(field: pa.Field, metadata: dict[str, int]) -> StructField:
    try:
        type = from_arrow_type(_narrow(field.type), prefer_timestamp_ntz=True)
    except (TypeError, ValueError):
        raise UnsupportedError(
            f"Spark has no type for column {field.name!r}, a {field.type}: leave it out of the columns option"
        ) from None
    return StructField(field.name, type, True, metadata)


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Cast to the very schema that Spark expects. A value that would be changed is an error."""
    columns = [to_column(field.name, batch[field.name], field.type) for field in schema]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def restore_unsigned(table: pa.Table, names: list[str]) -> pa.Table:
    """Undo the one widening that the server would not: uint64 to a decimal."""
    for name in names:
        table = table.set_column(
            table.schema.get_field_index(name), name, to_column(name, table[name], pa.uint64())
        )
    return table
