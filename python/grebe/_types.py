"""Arrow's types, as those that an engine can read and filter."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

Leaf = Callable[[pa.DataType], pa.DataType]


def plain_decimal(type: pa.DataType) -> pa.DataType:
    """Return a decimal type that DuckDB and Polars have, or text for more digits than they can hold."""
    if not types.is_decimal(type):
        return type
    scale = max(type.scale, 0)
    digits = max(type.precision - type.scale, 0) + scale
    return pa.decimal128(digits, scale) if digits <= 38 else pa.string()


def retype(type: pa.DataType, leaf: Leaf) -> pa.DataType:
    """Change each innermost type, and undo the encodings around it."""
    if isinstance(type, pa.BaseExtensionType):
        storage = retype(type.storage_type, leaf)
        return type if storage == type.storage_type else storage
    if types.is_dictionary(type) or types.is_run_end_encoded(type):
        return retype(type.value_type, leaf)
    if types.is_struct(type):
        return pa.struct([field.with_type(retype(field.type, leaf)) for field in type])
    if types.is_map(type):
        return pa.map_(retype(type.key_type, leaf), retype(type.item_type, leaf))
    if not hasattr(type, "value_field"):
        return leaf(type)
    item = type.value_field.with_type(retype(type.value_type, leaf))
    if types.is_fixed_size_list(type):
        return pa.list_(item, type.list_size)
    return pa.list_(item) if types.is_list(type) else pa.large_list(item)


def convert(array: pa.Array, type: pa.DataType) -> pa.Array:
    """Return an array as the type that retype gave. Arrow's own cast lacks many of these."""
    given = array.type
    if given == type:
        return array
    if isinstance(given, pa.BaseExtensionType):
        return convert(array.storage, type)
    if types.is_dictionary(given):
        return convert(array.dictionary, type).take(array.indices)
    if types.is_run_end_encoded(given):
        runs = pa.RunEndEncodedArray.from_arrays(
            array.run_ends, pa.array(range(len(array.values)), pa.int64())
        )
        return convert(array.values, type).take(pc.run_end_decode(runs.slice(array.offset, len(array))))
    if not types.is_nested(given):
        # DuckDB 1.5 drops the nanoseconds of a zoned timestamp in the same way.
        return array.cast(options=pc.CastOptions(type, allow_time_truncate=True))
    nulls = array.is_null() if array.null_count else None
    if types.is_struct(given):
        fields = [convert(array.field(i), field.type) for i, field in enumerate(type)]
        return pa.StructArray.from_arrays(fields, fields=list(type), mask=nulls)
    if types.is_list_view(given) or types.is_large_list_view(given):
        ends = pc.cumulative_sum(array.value_lengths().fill_null(0).cast(pa.int64()))
        offsets = pa.concat_arrays([pa.array([0], pa.int64()), ends])
        return pa.LargeListArray.from_arrays(
            offsets, convert(array.flatten(), type.value_type), type, mask=nulls
        )
    items = convert(array.values, type.field(0).type)
    return pa.Array.from_buffers(
        type, len(array), array.buffers()[: given.num_buffers], array.null_count, array.offset, [items]
    )


def conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    if not schema.names:
        return batch.select([])
    return pa.RecordBatch.from_arrays([convert(batch[f.name], f.type) for f in schema], schema=schema)
