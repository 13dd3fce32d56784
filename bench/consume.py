"""What every reader does with its result. grebebench/read.go does the same in Go.

A timed read sums the first 8 of every 64 bytes of each column's values, batch by batch: one load
for each cache line. A checked read takes CRC-32s of all values and string lengths, in order.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def value_bytes(column: pa.Array) -> pa.Buffer:
    if pa.types.is_fixed_size_list(column.type):
        size = column.type.list_size
        column = column.values.slice(column.offset * size, len(column) * size)
    if pa.types.is_string(column.type):
        _, offsets, text = column.buffers()
        bounds = np.frombuffer(offsets, np.int32)[column.offset :]
        return text[int(bounds[0]) : int(bounds[len(column)])]
    width = column.type.byte_width
    return column.buffers()[1].slice(column.offset * width, len(column) * width)


def touch(batches: Iterable[pa.RecordBatch]) -> int:
    """Return the number of rows."""
    rows = 0
    for batch in filter(len, batches):
        rows += len(batch)
        for column in batch.columns:
            values = value_bytes(column)
            np.frombuffer(values, np.uint64, values.size // 8)[::8].sum()
    return rows


def fingerprint(batches: Iterable[pa.RecordBatch]) -> tuple[int, ...]:
    """Return the number of rows and two checksums for each column, however the rows are batched."""
    rows = 0
    sums: list[int] = []
    for batch in filter(len, batches):
        rows += len(batch)
        sums = sums or [0] * 2 * batch.num_columns
        for i, column in enumerate(batch.columns):
            sums[2 * i] = zlib.crc32(value_bytes(column), sums[2 * i])
            if pa.types.is_string(column.type):
                sums[2 * i + 1] = zlib.crc32(value_bytes(pc.binary_length(column)), sums[2 * i + 1])
    return (rows, *sums)


def contents(table: pa.Table) -> tuple[Any, ...]:
    """Fingerprint a table whatever the order of its rows, which Lance changes when it updates them."""
    return fingerprint(table.sort_by("clip_id").to_batches())
