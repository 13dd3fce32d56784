"""A source and a sink for Ray Data."""

import copy
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Unpack

import pyarrow as pa
import ray
from ray.data.block import BlockAccessor, BlockMetadata
from ray.data.expressions import Expr

from grebe import _ray_filters, _ray_tasks, _shared, _upkeep
from grebe._convert import to_arrow
from grebe._distributed import DistributedWrite
from grebe._reads import Names, ScanOptions
from grebe._scanner import MAX_PARTITIONS, Scanner
from grebe._search import IndexOptions
from grebe._sql import conjunction
from grebe._table import Table
from grebe._write import Commit, Mode, ReadVersion, WriteOptions
from grebe.errors import InvalidError

__all__ = ["Datasink", "Datasource", "compact", "read", "write"]

_BLOCK_BYTES = 64 << 20
_TASK_BYTES = 512 << 20
# A Dataset's context passes to those derived from it, where metadata and columns may not.
_READ_VERSION = "grebe.version.{}"


def read(
    table: Table,
    columns: Names | None = None,
    *,
    partitions: int | None = None,
    pushdown: bool = True,
    **options: Unpack[ScanOptions],
) -> ray.data.Dataset:
    """Return one version of a table as a Dataset, which remembers that version for `write`."""
    pinned = table.checkout()
    source = Datasource(pinned, columns, pushdown=pushdown, **options)
    if partitions is None:
        # Left to itself Ray makes 200 tasks, and spends most of its time on starting them.
        size = source.estimate_inmemory_data_size() or 0
        partitions = max(min(_ray_tasks.cpus(), size // (1 << 20)), math.ceil(size / _TASK_BYTES), 1)
    dataset: ray.data.Dataset = ray.data.read_datasource(source, override_num_blocks=partitions)
    dataset.context.set_config(_READ_VERSION.format(pinned._uuid()), pinned.version)
    return dataset


def write(
    dataset: ray.data.Dataset,
    table: Table,
    mode: Mode = "append",
    *,
    read_version: ReadVersion | None = None,
    replace_schema: bool = False,
    ray_remote_args: dict[str, Any] | None = None,
    **options: Unpack[WriteOptions],
) -> Commit:
    """Write a Dataset as one version. A backfill or upsert is based on the version that `read` read."""
    if read_version is None and mode in ("backfill", "upsert"):
        read_version = _read_version(dataset, table._uuid())
    sink = Datasink(table, mode, read_version=read_version, replace_schema=replace_schema, **options)
    dataset.write_datasink(sink, ray_remote_args=ray_remote_args)
    assert sink.result is not None
    return sink.result


def _read_version(dataset: Any, uuid: str | None) -> int | None:
    """Return the oldest version of a table that a Dataset was made from. A union keeps only one context."""
    sources = (getattr(operator, "datasource", None) for operator in dataset._logical_plan.sources())
    versions = [s._version for s in sources if isinstance(s, Datasource) and s._uuid == uuid]
    versions.append(dataset.context.get_config(_READ_VERSION.format(uuid), None))
    return min((version for version in versions if version is not None), default=None)


def compact(
    table: Table, columns: Names | None = None, *, full: bool = False, tasks: int = 64
) -> dict[str, Any]:
    """Compact a table in at most so many Ray tasks, spread over the servers."""
    return _upkeep.compact(table, columns, full, tasks, _spread)


def create_index(
    table: Table,
    column: str,
    type: str | None = None,
    *,
    tasks: int | None = None,
    **options: Unpack[IndexOptions],
) -> dict[str, Any]:
    """Build an index in at most so many Ray tasks, by default one for each 500,000 rows."""
    return _upkeep.create_index(table, column, type, options, tasks, _spread)


def _spread(todo: Sequence[_upkeep.Task]) -> list[_upkeep.Report]:
    task = ray.remote(_upkeep.Task.run)
    return ray.get([task.remote(t) for t in todo])


class Datasource(ray.data.Datasource):
    """Each read task is a Flight endpoint of the version that the table had when this was made."""

    def __init__(
        self,
        table: Table,
        columns: Names | None = None,
        *,
        pushdown: bool = True,
        **options: Unpack[ScanOptions],
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        table = table.checkout()
        self._scanner, self._version, self._uuid = (
            table.scanner(columns, **options),
            table.version,
            table._uuid(),
        )
        self._schema = self._scanner.schema.remove_metadata()
        self._pushdown = pushdown
        self._projection_map = None

    def get_name(self) -> str:
        return "Grebe"

    def supports_projection_pushdown(self) -> bool:
        return self._pushdown

    def supports_predicate_pushdown(self) -> bool:
        # The server filters before it limits, and Ray would mean the reverse.
        return self._pushdown and self._scanner._request.get("limit") is None

    def apply_predicate(self, predicate_expr: Expr) -> "Datasource":
        filter = _ray_filters.translate(predicate_expr, self._schema)
        if filter is None:
            return self  # This tells Ray to keep its own filter.
        narrowed = copy.copy(self)
        narrowed._scanner = self._scanner._with(
            filter=conjunction(self._scanner._request.get("filter"), filter)
        )
        return narrowed

    def _projected(self) -> Scanner:
        # Ray cannot count the rows of a block that has no columns.
        chosen = self.get_projection_map()
        return (
            self._scanner._with(columns=list(chosen) or self._schema.names[:1])
            if chosen is not None
            else self._scanner
        )

    def estimate_inmemory_data_size(self) -> int | None:
        scanner = self._projected()
        return max(int(scanner._channel.plan({**scanner._request, "filter": None}).total_bytes), 0)

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ray.data.ReadTask]:
        scanner = self._projected()
        schema = scanner.schema.remove_metadata()
        parts = scanner.partitions(min(max(parallelism, 1), MAX_PARTITIONS))
        size = (self.estimate_inmemory_data_size() or 0) // len(parts)
        metadata = BlockMetadata(num_rows=None, size_bytes=size, input_files=None, exec_stats=None)
        readers = (functools.partial(_blocks, part, schema) for part in parts)
        return [ray.data.ReadTask(reader, metadata, schema, per_task_row_limit) for reader in readers]


def _blocks(part: Scanner, schema: pa.Schema) -> Iterator[pa.Table]:
    if part._channel.address.private and part._request.get("limit") is None:
        for block in part.partitions(bytes=_BLOCK_BYTES):
            yield _shared.read(block._channel, block._request).replace_schema_metadata()
        return
    batches: list[pa.RecordBatch] = []
    size = 0
    for batch in part.to_batches():
        if size >= _BLOCK_BYTES:
            yield pa.Table.from_batches(batches, schema)
            batches, size = [], 0
        batches.append(batch)
        size += batch.nbytes
    yield pa.Table.from_batches(batches, schema)


class Datasink(ray.data.Datasink[list[str]]):
    """Tasks stage, and the driver commits what each task's successful attempt returned."""

    def __init__(
        self,
        table: Table,
        mode: Mode = "append",
        *,
        read_version: ReadVersion | None = None,
        replace_schema: bool = False,
        **options: Unpack[WriteOptions],
    ) -> None:
        self._write = DistributedWrite(table, mode, read_version, replace_schema, options)
        self._schema, self._partial = options.get("schema"), mode in ("backfill", "upsert")
        self.result: Commit | None = None

    def get_name(self) -> str:
        return "Grebe"

    def write(self, blocks: Iterable[Any], ctx: Any) -> list[str]:
        tables = (_plain(BlockAccessor.for_block(block).to_arrow()) for block in blocks)
        return self._write.stage(
            to_arrow(table, self._schema, self._partial) for table in tables if len(table)
        )

    def on_write_complete(self, write_result: Any) -> None:
        self.result = self._write.commit(write_result.write_returns, self._schema)


def _plain(block: pa.Table) -> pa.Table:
    """Replace the types that Ray gives NumPy's results, which other readers would not know."""
    for at, field in enumerate(block.schema):
        name = getattr(field.type, "extension_name", "")
        shape = getattr(field.type, "shape", None)
        if shape and None not in shape and (name.startswith("ray.") or len(shape) == 1):
            flat = pa.list_(field.type.storage_type.value_type, math.prod(shape))
            column = pa.chunked_array([chunk.storage.cast(flat) for chunk in block[at].chunks], flat)
            if len(shape) > 1:
                column = pa.fixed_shape_tensor(flat.value_type, shape).wrap_array(column)
            block = block.set_column(at, field.name, column)
        elif name == "ray.data.arrow_variable_shaped_tensor" and field.type.ndim == 1:
            lists = [chunk.storage.field("data") for chunk in block[at].chunks]
            block = block.set_column(at, field.name, pa.chunked_array(lists))
        elif name.startswith("ray."):
            raise InvalidError(f"column {field.name!r} is a {name}: convert it to Arrow values")
    return block.replace_schema_metadata()
