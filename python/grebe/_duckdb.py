"""A table as the pyarrow Dataset that DuckDB scans. DuckDB does not recheck the filters that it passes.

DuckDB tells a Dataset nothing of the query. So the Dataset has a hidden column of zeros, which the view
compares with the time that the transaction began. Every row passes, and the pushed filter names the
transaction. Being first, it is also the column that DuckDB asks for when it needs none.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
from pyarrow import types

from grebe import _parallel
from grebe._predicate import Call, Field, Node, columns_of, evaluate, from_arrow, split, terms
from grebe._sql import conjunction, identifier
from grebe._stream import ROW_ID, version_of
from grebe._table import Table
from grebe._types import conform, plain_decimal, retype
from grebe.errors import InvalidError, UnsupportedError

Cursor = duckdb.DuckDBPyConnection

# No table can have a column of this name.
_CLOCK = "_producer.transaction"
_REMEMBERED = 10_000
_ZEROS = pa.array(np.zeros(1 << 20, np.int64))
_OLD = duckdb.__version__.startswith("1.")
# DuckDB lacks float16, and pushes no filter at all into a table that has a view type.
_PLAIN = {
    pa.float16(): pa.float32(),
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.date64(): pa.date32(),
}


# DuckDB 1.5 keeps a bare pointer to the cursor that made a view, and follows it in every filtered scan.
# A view that held its cursor would keep its own database open, so the user's connection holds it.
_cursors: "weakref.WeakKeyDictionary[Cursor, Cursor]" = weakref.WeakKeyDictionary()


@contextmanager
def own_cursor(connection: Cursor) -> Iterator[Cursor]:
    """Yield a cursor, so that the caller's default database and transaction are left alone."""
    if not _OLD:
        with connection.cursor() as cursor:
            yield cursor
        return
    cursor = _cursors.setdefault(connection, connection.cursor())
    try:
        yield cursor
    finally:
        with suppress(duckdb.TransactionException):
            cursor.rollback()
        cursor.execute("RESET search_path")


def _is_open(cursor: Cursor | None) -> bool:
    with suppress(duckdb.ConnectionException):
        return cursor is not None and cursor.query_progress() is not None
    return False


def view(cursor: Cursor, table: Table, with_row_id: bool) -> duckdb.DuckDBPyRelation:
    dataset = source = _Dataset(cursor, table, with_row_id)
    if duckdb.__version__.startswith("2.0."):
        from grebe._duckdb_hooks import Hooked

        source = Hooked(dataset, table.count_rows())
    columns = []
    for field in list(dataset.schema)[1:]:
        name = identifier(field.name)
        # DuckDB pushes nothing through a CASE.
        hidden = _OLD and any(_breaks_pushdown(type) for _, type in _leaves(field))
        columns.append(f"CASE WHEN {name} IS NOT NULL THEN {name} END AS {name}" if hidden else name)
    timed = cursor.from_arrow(source).filter(f"{identifier(_CLOCK)} <= epoch_us(now())")
    return timed.project(", ".join(columns))


def _breaks_pushdown(type: pa.DataType) -> bool:
    """Report whether DuckDB 1.5 can fail as it turns constants of this type into a filter."""
    if types.is_timestamp(type) and type.tz is not None:
        return find_spec("pytz") is None
    return type in (pa.time64("ns"), pa.uint64())


def _leaf(type: pa.DataType) -> pa.DataType:
    if _OLD and types.is_timestamp(type) and type.tz is not None:
        # DuckDB 1.5 would round a filter's constant to any other unit.
        return pa.timestamp("us", type.tz)
    return _PLAIN.get(type) or plain_decimal(type)


def _shown(field: pa.Field) -> pa.Field:
    coded = types.is_dictionary(field.type) and field.type.value_type in (pa.string(), pa.large_string())
    return field if coded else field.with_type(retype(field.type, _leaf))


def _leaves(field: pa.Field, *above: str) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """Yield what a pushed filter can test: a column, or the fields of its structs."""
    if not types.is_struct(field.type):
        yield (*above, field.name), field.type
        return
    for child in field.type:
        yield from _leaves(child, *above, field.name)


class _Dataset(pyarrow.dataset.Dataset):  # type: ignore[misc]
    """No native dataset backs it, so only `schema` and `scanner` work. Only DuckDB ever holds one."""

    def __init__(self, cursor: Cursor, table: Table, with_row_id: bool) -> None:
        self._maker = weakref.ref(cursor) if _OLD else None
        self._table, self._attached = table, _with_row_id(table.schema)
        shown = [_shown(field) for field in self._attached if with_row_id or field.name != ROW_ID]
        self._schema = pa.schema([(_CLOCK, pa.int64()), *shown])
        # The server cannot test what DuckDB sees with less precision than is stored.
        self._testable = pa.schema([f for f in self._attached if not _rounded(f)])
        self._seen: dict[int, tuple[int, frozenset[str]]] = {}
        self._lock = threading.Lock()

    @property
    def schema(self) -> pa.Schema:
        # DuckDB 1.5 reads this just before it follows that pointer.
        if self._maker and not _is_open(self._maker()):
            raise InvalidError(
                f"the connection that attached {self._table.name!r} is closed: attach it again"
            )
        return self._schema

    def scanner(self, columns: list[str] | None = None, filter: pc.Expression | None = None) -> Any:
        schema = self._schema if columns is None else pa.schema(map(self._schema.field, columns))
        batches = self._batches(schema, None if filter is None else from_arrow(filter))
        return SimpleNamespace(to_reader=lambda: pa.RecordBatchReader.from_batches(schema, batches))

    def _batches(self, schema: pa.Schema, filter: Node | None) -> Iterator[pa.RecordBatch]:
        transaction, tests = None, []
        for term in () if filter is None else terms(filter):
            match term:
                case Call("less_equal", (Field((name,)), pa.Int64Scalar() as time)) if name == _CLOCK:
                    transaction = time.as_py()
                case Call("is_in", (_, pa.ListScalar() as values)) if _OLD and types.is_temporal(
                    values.type.value_type
                ):
                    pass  # DuckDB 1.5 has rounded these to Python's, but it does recheck an IN.
                case _:
                    tests.append(term)
        wanted = [name for name in schema.names if name != _CLOCK]
        table = self._pin(transaction, {*wanted, *columns_of(*tests)})
        pushed, left = split(tests, self._testable)
        if _OLD and _tests_against_nan(filter):
            pushed = conjunction(pushed, _not_null(table, schema, pushed))
        read = pa.schema(map(self._schema.field, dict.fromkeys([*wanted, *columns_of(*left)])))
        if not read.names:
            yield from _blank(schema, table.count_rows(pushed))
            return
        for stored in _parallel.batches(table.scanner(read.names, filter=pushed)):
            batch = conform(stored, read)
            for test in left:
                batch = batch.filter(evaluate(test, batch))
            for start in range(0, len(batch), len(_ZEROS)):
                part = batch.slice(start, len(_ZEROS))
                arrays = [_ZEROS[: len(part)] if name == _CLOCK else part[name] for name in schema.names]
                yield pa.RecordBatch.from_arrays(arrays, schema=schema)

    def _pin(self, transaction: int | None, columns: set[str]) -> Table:
        """Return the version that a transaction sees, in which the columns must be as they were attached."""
        table = self._table
        if table._pinned is not None:
            return table
        with self._lock:
            if transaction is None or (seen := self._seen.pop(transaction, None)) is None:
                latest = _with_row_id(table.schema)
                now = dict(zip(latest.names, latest.types, strict=True))
                changed = frozenset(f.name for f in self._attached if now.get(f.name) != f.type)
                seen = version_of(latest), changed
            if transaction is not None:
                self._seen[transaction] = seen
            if len(self._seen) > _REMEMBERED:
                del self._seen[next(iter(self._seen))]
        version, changed = seen
        if lost := columns & changed:
            raise InvalidError(
                f"column {min(lost)!r} of {table.name!r} was dropped or changed type: attach it again"
            )
        return Table(table._channel, table.name, version)


def _with_row_id(schema: pa.Schema) -> pa.Schema:
    return schema.insert(0, pa.field(ROW_ID, pa.int64()))


def _rounded(field: pa.Field) -> bool:
    return _OLD and any(types.is_timestamp(t) and t.tz and t.unit == "ns" for _, t in _leaves(field))


def _blank(schema: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
    batch = pa.record_batch({_CLOCK: _ZEROS}).select(schema.names)
    for start in range(0, rows, len(batch)):
        yield batch.slice(0, rows - start)


def _tests_against_nan(filter: Node | None) -> bool:
    """Report whether `x <= 'nan'` is some column's only test, which DuckDB 1.5 passes as a bare TRUE."""
    while isinstance(filter, Call) and filter.function == "and_kleene":
        filter, column = filter.arguments
        if isinstance(column, pa.BooleanScalar) and column.as_py():
            return True
    return False


def _not_null(table: Table, schema: pa.Schema, filter: str | None) -> str | None:
    """Return what that TRUE stands for, if it does not matter which of the floats it was."""
    floats = [identifier(*path) for f in schema for path, type in _leaves(f) if types.is_floating(type)]
    known = " AND ".join(f"{column} IS NOT NULL" for column in floats)
    absent = " AND ".join(f"{column} IS NULL" for column in floats)
    if len(floats) > 1 and table.count_rows(conjunction(filter, f"NOT ({known}) AND NOT ({absent})")):
        raise UnsupportedError("DuckDB 1.5 does not say which column is <= NaN: write IS NOT NULL instead")
    return known
