"""Computing a column: split the pending rows into parts, stage each, and commit once."""

import bisect
import math
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pyarrow as pa

from grebe import _checkpoints, _write
from grebe._channel import new_id
from grebe._checkpoints import Checkpoint, Range
from grebe._columns import to_column, to_numpy
from grebe._progress import Progress
from grebe._reads import Reads
from grebe._scanner import MAX_PARTITIONS, Scanner
from grebe._sql import identifier, where
from grebe._stream import ROW_ID
from grebe.errors import BackfillError, ConflictError, Failure, InvalidError

Function = Callable[[pa.RecordBatch], Any] | type[Any]


class BackfillOptions(TypedDict, total=False):
    filter: str | None
    """Only the pending rows that also pass this."""
    type: pa.DataType | None
    """Of a new column. By default, what fn returns."""
    batch_size: int
    """Rows for each call of fn: 1,024 by default."""
    checkpoint_rows: int
    """Rows in a part, the most that a crash loses for each worker: 20,000 by default."""
    max_failures: int | None
    """Give up once fn has failed on more rows than this: 100 by default. None never does."""
    resume: bool
    """False ignores what earlier calls staged."""
    keep_corrections: bool
    """False also recomputes cells that someone set with no producer since this one first ran."""
    on_conflict: _write.OnConflict | None
    mix_producers: bool
    group: str | None
    format: str | None
    ray: bool | Mapping[str, Any]
    """Run the parts as Ray tasks, with these options if any, such as `{"num_gpus": 1}`."""


@dataclass(frozen=True)
class BackfillResult:
    version: int
    """The version that has the values, or the one that was read if there were none to write."""
    rows: int
    resumed_rows: int
    """How many of them an earlier call had computed."""
    failures: Sequence[Failure]
    """These rows stay pending."""


class Part(NamedTuple):
    checkpoints: list[Checkpoint]
    failures: list[Failure]


@dataclass
class Job:
    """What a worker needs in order to compute any part."""

    prefix: str
    request: Mapping[str, Any]
    column: str
    fn: Function
    type: pa.DataType | None
    batch_size: int
    max_failures: float
    instance: Callable[[pa.RecordBatch], Any] | None = field(default=None, init=False)

    def compute(self, part: Scanner, advance: Callable[[int], None] = lambda _: None) -> Part:
        if self.instance is None:
            fn: Any = self.fn
            self.instance = fn() if isinstance(fn, type) else fn
        failures: list[Failure] = []
        pieces: list[pa.Table] = []
        for batch in part.to_batches(self.batch_size):
            pieces += self._apply(batch, failures)
            advance(len(batch))
        return Part(list(self._stage(part, pieces, failures)) if pieces else [], failures)

    def _apply(self, batch: pa.RecordBatch, failures: list[Failure]) -> Iterator[pa.Table]:
        """Call fn, halving a batch on which it raises until the rows at fault are alone."""
        assert self.instance
        try:
            values = self.instance(batch.select(self.request["inputs"]))
        except Exception as error:
            if len(batch) == 1:
                failures.append(Failure(batch[ROW_ID][0].as_py(), f"{type(error).__name__}: {error}"))
                self.check(failures, error)
                return
        else:
            yield pa.table({ROW_ID: batch[ROW_ID], self.column: self._convert(values, batch[ROW_ID])})
            return
        yield from self._apply(batch[: len(batch) // 2], failures)
        yield from self._apply(batch[len(batch) // 2 :], failures)

    def _convert(self, values: Any, ids: pa.Array) -> pa.Array:
        if isinstance(values, Mapping | pa.RecordBatch | pa.Table) or hasattr(values, "columns"):
            names = (
                values.column_names if hasattr(values, "column_names") else getattr(values, "columns", values)
            )
            if self.column not in names:
                raise InvalidError(f"fn returned columns, but none named {self.column!r}")
            values = values[self.column]
        shape = getattr(values, "shape", None)
        count = shape[0] if shape else len(values) if hasattr(values, "__len__") else len(ids)
        if count != len(ids):
            raise InvalidError(
                f"column {self.column!r}: fn returned {count} values for the {len(ids)} rows from ID {ids[0]}"
            )
        if self.type is None and isinstance(values, list | tuple):
            self.type = _vector_type(values)
        column = to_column(self.column, values, self.type, ids.to_numpy())
        if self.type is None and pa.types.is_fixed_size_list(column.type):
            self.type = column.type  # The first vectors set the dimension.
        # Copied, since a model may write its next result into the same buffer.
        return pa.concat_arrays(getattr(column, "chunks", [column]))

    def check(self, failures: Sequence[Failure], cause: Exception | None = None) -> None:
        if len(failures) > self.max_failures:
            error = BackfillError(
                f"{_summary(self.column, failures)}. That is over max_failures={self.max_failures}, "
                "so nothing was published"
            )
            error.failures = failures
            raise error from cause

    def _stage(self, part: Scanner, pieces: list[pa.Table], failures: list[Failure]) -> Iterator[Checkpoint]:
        try:
            rows = pa.concat_tables(pieces, promote_options="permissive")
        except pa.ArrowException as error:
            place = f"from row ID {pieces[0][ROW_ID][0]} on"
            raise InvalidError(f"column {self.column!r}: fn's types differ {place}: {error}") from None
        ids = to_numpy(rows[ROW_ID])
        failed = [f.row_id for f in failures if ids[0] < f.row_id < ids[-1]]
        for id, span in _checkpoints.name_uploads(self.prefix, (int(ids[0]), int(ids[-1]) + 1), failed):
            start, end = (bisect.bisect_left(ids, bound) for bound in span)
            if start < end:
                yield self._upload(part, id, rows[start:end])

    def _upload(self, part: Scanner, id: str, rows: pa.Table) -> Checkpoint:
        # expect_rows keeps an upload that was cut short from passing for a checkpoint.
        request = {**self.request, "id": id, "stage": True, "expect_rows": len(rows)}
        try:
            return Checkpoint(_write.put(part._channel, request, rows)["upload"], len(rows))
        except InvalidError as error:
            raise _write.renumber(error, lambda row: f"row ID {rows[ROW_ID][row]}") from None


def _vector_type(values: Sequence[Any]) -> pa.DataType | None:
    """Return a fixed-size type if several results are float arrays that all have one length."""
    kinds = [(v.shape, v.dtype) if isinstance(v, np.ndarray) else None for v in values if v is not None]
    if len(kinds) < 2 or kinds[0] is None or len(set(kinds)) > 1:
        return None
    shape, dtype = kinds[0]
    is_vector = len(shape) == 1 and shape[0] > 0 and dtype.kind == "f"
    return pa.list_(pa.from_numpy_dtype(dtype), shape[0]) if is_vector else None


def _summary(column: str, failures: Sequence[Failure]) -> str:
    row, error = failures[0]
    return f"column {column!r}: fn failed on {len(failures):,} rows, first on row ID {row} with {error}"


def run(
    table: Reads, column: str, fn: Function, inputs: list[str], producer: str, options: BackfillOptions
) -> BackfillResult:
    _check(column, fn, inputs, producer, options)
    table = table.checkout()
    prefix = _checkpoints.job_prefix(
        column, producer, inputs, options.get("filter"), str(options.get("type"))
    )
    done, settled, began = (
        _checkpoints.recover(table, prefix, [column, *inputs])
        if options.get("resume", True)
        else ([], [], table.version)
    )
    resumed = sum(checkpoint.rows for checkpoint in done)
    job = _job(table, column, fn, inputs, producer, options, prefix)
    pending = _pending(table, column, inputs, producer, settled, began, options.get("keep_corrections", True))
    failures: list[Failure] = []
    label, total = f"backfill {column}", pending._with(filter=options.get("filter")).count_rows
    with (
        Progress(label, total, table._channel.progress) as bar,
        closing(_compute(job, pending, options, bar)) as parts,
    ):
        for part in parts:
            done += part.checkpoints
            failures += part.failures
            job.check(failures)
    failures.sort()
    version = _publish(table, job, done, failures, options) if done else table.version
    if failures:
        warnings.warn(f"{_summary(column, failures)}. They stay pending", stacklevel=3)
    return BackfillResult(version, sum(checkpoint.rows for checkpoint in done), resumed, failures)


def _pending(
    table: Reads, column: str, inputs: list[str], producer: str, settled: list[Range], began: int, keep: bool
) -> Scanner:
    """Return the rows left to do by a job that began at a version, and has settled some ranges."""
    made = next((c["producers"] for c in table.describe()["columns"] if c["name"] == column), None)
    if keep and made and began < table.version:
        # Had the job not been interrupted, its commit would have met these writes as a conflict.
        written = (
            where("list_contains(_columns, ?)", column) + f" AND {identifier('_producer.' + column)} IS NULL"
        )
        ids = table.to_numpy(ROW_ID, since=began, filter=written).tolist()
        settled = _checkpoints.union([*settled, *((id, id + 1) for id in ids)])
    # To a producer that is new to the column, all that is there is another's.
    request = {"column": column, "producer": producer, "keep_corrections": keep and producer in (made or {})}
    return table.scanner(inputs, with_row_id=True, ranges=_checkpoints.complement(settled))._with(
        pending=request
    )


def _check(column: str, fn: Function, inputs: list[str], producer: str, options: BackfillOptions) -> None:
    if not callable(fn):
        raise InvalidError(f"fn must be a function or a class, not a {type(fn).__name__}")
    if not producer:
        raise InvalidError("producer must name what fn computes, such as a model and its revision")
    if not inputs or column in inputs:
        raise InvalidError(f"inputs must name the columns that fn reads, and not {column!r} itself")
    if min(options.get("batch_size", 1), options.get("checkpoint_rows", 1)) < 1:
        raise InvalidError("batch_size and checkpoint_rows must be positive")
    if options.get("on_conflict") not in (None, "fail", "keep_newer", "overwrite"):
        raise InvalidError('on_conflict must be "fail", "keep_newer" or "overwrite"')


def _job(
    table: Reads,
    column: str,
    fn: Function,
    inputs: list[str],
    producer: str,
    options: BackfillOptions,
    prefix: str,
) -> Job:
    request = {
        "table": table.name,
        "mode": "backfill",
        "read_version": table.version,
        "producer": producer,
        "inputs": inputs,
        "group": options.get("group"),
        "format": options.get("format"),
    }
    limit = options.get("max_failures", 100)
    return Job(
        prefix=f"{prefix}{new_id()[-8:]}:",
        request=request,
        column=column,
        fn=fn,
        type=options.get("type"),
        batch_size=options.get("batch_size", 1024),
        max_failures=math.inf if limit is None else limit,
    )


def _compute(
    job: Job, pending: Scanner, options: BackfillOptions, bar: Progress
) -> Generator[Part, None, None]:
    rows = pending.count_rows()
    pending = pending._with(filter=options.get("filter"))
    count = min(math.ceil(rows / options.get("checkpoint_rows", 20_000)), MAX_PARTITIONS)
    if not rows:
        _ = pending.schema  # An unknown input or a bad filter is an error even now.
    elif (remote := options.get("ray", False)) is False:
        for part in pending.partitions(count):
            yield job.compute(part, bar.advance)
    else:
        from grebe import _ray_tasks

        # A small job is still spread over the cluster, in parts of at least a batch.
        count = max(count, min(_ray_tasks.cpus(), math.ceil(rows / job.batch_size)))
        with closing(_ray_tasks.compute(job, pending.partitions(count), remote)) as results:
            for result in results:
                bar.advance(sum(checkpoint.rows for checkpoint in result.checkpoints) + len(result.failures))
                yield result


def _publish(
    table: Reads, job: Job, done: list[Checkpoint], failures: list[Failure], options: BackfillOptions
) -> int:
    request = {**options, "table": table.name, "id": f"{job.prefix}commit"}
    try:
        return _write.commit(table._channel, request, [checkpoint.upload for checkpoint in done]).version
    except ConflictError as error:
        if "another upload made it" in str(error):
            raise InvalidError(f"{error}: fn's type differs between parts, so pass type") from None
        if failures:
            error.add_note(_summary(job.column, failures))
        error.add_note("The values stay staged: calling backfill again reuses them, unless resume=False.")
        raise
