"""The `grebe` format for Spark 4, as a Python data source."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import datasource as spark
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import DecimalType, StructType

from grebe import _spark_filters, _spark_options, _spark_types, _upkeep
from grebe._distributed import DistributedWrite
from grebe._reads import Names
from grebe._scanner import Scanner
from grebe._search import IndexOptions
from grebe._sql import conjunction
from grebe._table import Table
from grebe._write import Mode, WriteOptions
from grebe.errors import InvalidError

__all__ = ["DataSource", "compact", "register"]

_PARTITION_BYTES = 128 << 20
# Spark keeps a column's metadata through selections, joins and shuffles.
_READ_VERSION = "grebe.version.{}"


def register(session: SparkSession) -> None:
    """Make `format("grebe")` available."""
    session.dataSource.register(DataSource)


def compact(
    session: SparkSession, table: Table, columns: Names | None = None, *, full: bool = False, tasks: int = 64
) -> dict[str, Any]:
    """Compact a table in at most so many Spark tasks, spread over the servers."""
    return _upkeep.compact(table, columns, full, tasks, _spreader(session))


def create_index(
    session: SparkSession,
    table: Table,
    column: str,
    type: str | None = None,
    *,
    tasks: int | None = None,
    **options: Unpack[IndexOptions],
) -> dict[str, Any]:
    """Build an index in at most so many Spark tasks, by default one for each 500,000 rows."""
    return _upkeep.create_index(table, column, type, options, tasks, _spreader(session))


def _spreader(session: SparkSession) -> _upkeep.Spread:
    return lambda todo: session.sparkContext.parallelize(todo, len(todo)).map(_upkeep.Task.run).collect()


class DataSource(spark.DataSource):
    _scanner: Scanner | None = None

    @classmethod
    def name(cls) -> str:
        return "grebe"

    def schema(self) -> StructType:
        """Pin the version. Spark calls this once, in load(), and keeps this object for every query."""
        table, options = _spark_options.parse(self.options, _spark_options.READ)
        table = table.checkout(options.pop("version", None))
        # Spark 4.3 keeps one plan for each load(), so a filter pushed for one query would silently
        # narrow every other use of that frame. Only the caller can know that there is none.
        self._pushdown = options.pop("pushdown", False)
        self._split = {
            "count": options.pop("partitions", None),
            "bytes": options.pop("partition_bytes", None),
        }
        self._scanner = table.scanner(**options)
        metadata = {_READ_VERSION.format(table._uuid()): table.version}
        return StructType([_spark_types.spark_field(field, metadata) for field in self._scanner.schema])

    def reader(self, schema: StructType) -> spark.DataSourceReader:
        if self._scanner is None:
            raise InvalidError("a table has its own schema: choose from it with the columns option")
        # The server filters before it limits, and Spark would mean the reverse.
        pushes = self._pushdown and self._scanner._request.get("limit") is None
        return (_FilteringReader if pushes else _Reader)(self._scanner, schema, **self._split)

    def writer(self, schema: StructType, overwrite: bool) -> spark.DataSourceArrowWriter:
        table, options = _spark_options.parse(self.options, _spark_options.WRITE)
        mode = _mode(options, schema, overwrite)
        del options["mode"]
        version, uuid = options.pop("read_version", None), table._uuid()
        if version is None and mode in ("backfill", "upsert"):
            key = _READ_VERSION.format(uuid)
            version = min((field.metadata[key] for field in schema if key in field.metadata), default=None)
        replace = options.pop("replace_schema", False)
        write = DistributedWrite(table, mode, version, replace, cast(WriteOptions, options))
        unsigned = {f.name for f in table.schema if f.type == pa.uint64()} if uuid and not replace else set()
        decimals = [f.name for f in schema if f.name in unsigned and isinstance(f.dataType, DecimalType)]
        return _Writer(write, _arrow_schema(schema), decimals)


def _mode(options: dict[str, Any], schema: StructType, overwrite: bool) -> Mode:
    """Replace a table's rows only if nothing suggests that a backfill was meant."""
    unstated = "mode" not in options
    mode: Mode = options.setdefault("mode", "overwrite" if overwrite else "append")
    if overwrite != (mode == "overwrite"):
        wanted = "append" if overwrite else "overwrite"
        raise InvalidError(f'option mode={mode} needs the save mode .mode("{wanted}")')
    if unstated and ("_row_id" in schema.names or options.keys() & {"inputs", "producer", "read_version"}):
        raise InvalidError(
            'this looks like a backfill: write it with .mode("append").option("mode", "backfill"), '
            f'or confirm with .option("mode", "{mode}")'
        )
    return mode


def _arrow_schema(schema: StructType) -> pa.Schema:
    # Without Spark's metadata, which a new column would otherwise keep.
    return pa.schema(field.remove_metadata() for field in to_arrow_schema(schema, timezone="UTC"))


class _Reader(spark.DataSourceReader):
    def __init__(self, scanner: Scanner, schema: StructType, count: int | None, bytes: int | None) -> None:
        self._scanner, self._schema = scanner, _arrow_schema(schema)
        self._count, self._bytes = count, _PARTITION_BYTES if count is None and bytes is None else bytes

    def partitions(self) -> Sequence[spark.InputPartition]:
        return [spark.InputPartition(p) for p in self._scanner.partitions(self._count, bytes=self._bytes)]

    def read(self, partition: spark.InputPartition) -> Iterator[pa.RecordBatch]:
        return (_spark_types.conform(batch, self._schema) for batch in partition.value.to_batches())


class _FilteringReader(_Reader):
    """A class apart, since Spark refuses a reader that has pushFilters while pushdown is off."""

    def pushFilters(self, filters: list[spark.Filter]) -> Iterable[spark.Filter]:
        schema = self._scanner.schema
        translated = [_spark_filters.translate(filter, schema) for filter in filters]
        self._scanner = self._scanner._with(
            filter=conjunction(self._scanner._request.get("filter"), *translated)
        )
        return [filter for filter, text in zip(filters, translated, strict=True) if text is None]


@dataclass
class _Receipt(spark.WriterCommitMessage):
    uploads: list[str]


class _Writer(spark.DataSourceArrowWriter):
    """It needs no abort: nobody sees an upload that is not committed, and gc removes it."""

    def __init__(self, write: DistributedWrite, schema: pa.Schema, unsigned: list[str]) -> None:
        self._write, self._schema, self._unsigned = write, schema, unsigned

    def write(self, iterator: Iterator[pa.RecordBatch]) -> _Receipt:
        # Casting to the schema also puts timestamps in UTC, whatever the session's zone.
        tables = (pa.table(_spark_types.conform(batch, self._schema)) for batch in iterator)
        return _Receipt(self._write.stage(_spark_types.restore_unsigned(t, self._unsigned) for t in tables))

    def commit(self, messages: list[spark.WriterCommitMessage | None]) -> None:
        receipts = [message for message in messages if isinstance(message, _Receipt)]
        if len(receipts) < len(messages):
            raise InvalidError("a task did not finish, so nothing was committed")
        self._write.commit((receipt.uploads for receipt in receipts), self._schema)
