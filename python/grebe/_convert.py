"""Rows in any common form, as Arrow."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from grebe._columns import CONVERSION_ERRORS, is_a, to_column
from grebe.errors import InvalidError

Data: TypeAlias = Any
"""Arrow data, a pandas or Polars frame, a dict of columns, a list of dicts, or an iterator of these."""


def to_arrow(
    data: Data, schema: pa.Schema | None = None, partial: bool = False
) -> pa.Table | Iterator[pa.Table]:
    """Return data that is in memory as a table, and a stream as one or more.

    What is left out becomes null, unless the write is partial, where a null would erase a value.
    """
    table = _to_table(data, schema, partial)
    if table is not None:
        return table
    if is_a(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if not isinstance(data, pa.RecordBatchReader):
        if hasattr(data, "to_reader"):
            data = data.to_reader()
        elif hasattr(data, "__arrow_c_stream__"):
            data = pa.RecordBatchReader.from_stream(data)
    if isinstance(data, str | bytes) or hasattr(data, "shape") or not isinstance(data, Iterable):
        raise _unknown(data)
    return _stream(data, schema, partial)


def _unknown(data: Data) -> InvalidError:
    return InvalidError(
        f"cannot write a {type(data).__name__}: give Arrow data, a pandas or Polars frame, a list of dicts, "
        'a dict of columns such as {"embedding": matrix}, or an iterator of these'
    )


def _stream(pieces: Iterable[Data], schema: pa.Schema | None, partial: bool) -> Iterator[pa.Table]:
    empty = True
    for piece in pieces:
        table = _to_table(piece, schema, partial)
        if table is None:
            raise _unknown(piece)
        empty = False
        yield table
    if empty:
        schema = schema or getattr(pieces, "schema", None)
        if schema is None:
            raise InvalidError("there are no rows, so give a schema")
        yield schema.empty_table()


def _to_table(data: Data, schema: pa.Schema | None, partial: bool) -> pa.Table | None:
    if isinstance(data, pa.RecordBatch):
        data = pa.Table.from_batches([data])
    elif is_a(data, "polars", "LazyFrame"):
        data = data.collect().to_arrow()
    elif is_a(data, "polars", "DataFrame"):
        data = data.to_arrow()
    elif is_a(data, "pandas", "DataFrame"):
        data = _from_pandas(data)
    elif isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        # pyarrow's from_pylist would drop the keys that the first row lacks.
        names = dict.fromkeys(itertools.chain.from_iterable(data))
        for number, row in enumerate(data if partial else ()):
            if len(row) < len(names):
                absent = next(name for name in names if name not in row)
                raise InvalidError(
                    f"row {number} lacks {absent!r}, which others set: give its value, or write them apart"
                )
        data = {name: [row.get(name) for row in data] for name in names}
    if partial and schema is not None and isinstance(data, Mapping | pa.Table):
        sent = data.column_names if isinstance(data, pa.Table) else data
        schema = (
            pa.schema([field for field in schema if field.name in sent], schema.metadata) if sent else schema
        )
    if isinstance(data, Mapping):
        return _from_columns(data, schema)
    if not isinstance(data, pa.Table):
        return None
    if schema is None or data.schema == schema:
        return data
    return _from_columns(dict(zip(data.column_names, data.columns, strict=True)), schema)


def _from_pandas(frame: Any) -> pa.Table:
    named = any(name is not None for name in frame.index.names)
    try:
        return pa.Table.from_pandas(frame, preserve_index=named)
    except CONVERSION_ERRORS:
        # Column by column, the error names its row, and sparse rows convert.
        frame = frame.reset_index() if named else frame
        cells = {str(n): c.tolist() if c.dtype == object else c for n, c in frame.items()}
        if len(cells) < len(frame.columns):
            raise InvalidError("the frame has two columns of one name") from None
        return _from_columns(cells, None)


def _from_columns(values: Mapping[str, Any], schema: pa.Schema | None) -> pa.Table:
    types = {field.name: field.type for field in schema or ()}
    for name in values:
        if not isinstance(name, str):
            raise InvalidError(f"a column's name must be text, not {name!r}")
        if schema is not None and name not in types:
            raise InvalidError(f"column {name!r} is not in the schema, which has {', '.join(types)}")
    if not values and schema is None:
        raise InvalidError("there are no columns, so give a schema")
    columns = {name: to_column(name, column, types.get(name)) for name, column in values.items()}
    first, rows = next(((name, len(column)) for name, column in columns.items()), ("", 0))
    for name, column in columns.items():
        if len(column) != rows:
            raise InvalidError(f"column {name!r} has {len(column)} rows, but {first!r} has {rows}")
    if schema is None:
        return pa.table(columns)
    arrays = [columns[name] if name in columns else pa.nulls(rows, type) for name, type in types.items()]
    return pa.Table.from_arrays(arrays, schema=schema)
