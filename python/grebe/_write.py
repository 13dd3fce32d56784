"""DoPut, repeated safely if the connection breaks."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Self, TypedDict

import pyarrow as pa
from pyarrow import flight

from grebe._channel import FLIGHT_ERRORS, Channel, Request, command, new_id
from grebe._progress import Progress
from grebe.errors import ConflictError, InvalidError

Mode = Literal["append", "upsert", "backfill", "overwrite"]
OnConflict = Literal["fail", "keep_newer", "overwrite"]
ReadVersion = int | Literal["latest"]

BATCH_BYTES = 2 << 20
# A stream is staged in uploads of this size, each kept in memory until the server has it.
UPLOAD_BYTES = 256 << 20
COMMIT_FIELDS = ("id", "on_conflict", "mix_producers", "create")


class WriteOptions(TypedDict, total=False):
    schema: pa.Schema | None
    """Convert the data to this first."""
    primary_key: str | Sequence[str] | None
    dimensions: Mapping[str, int] | None
    """Make new list columns fixed-size."""
    producer: str | None
    inputs: str | Sequence[str] | None
    lineage: Mapping[str, Mapping[str, Any]] | None
    """`producer` and `inputs` by column."""
    group: str | None
    format: str | None
    on_conflict: OnConflict | None
    mix_producers: bool
    id: str | None
    """Repeats with this ID have one effect. By default each call makes its own."""


class Commit(NamedTuple):
    """The version that has a change, and how many rows it concerned."""

    version: int
    rows: int

    @classmethod
    def of(cls, reply: Mapping[str, Any]) -> Self:
        return cls(reply["version"], reply.get("rows", 0))


def write(channel: Channel, request: Request, data: pa.Table | Iterator[pa.Table]) -> Commit:
    """Send rows and commit them as one version."""
    total = len(data) if isinstance(data, pa.Table) else None
    with Progress(f"{request['mode']} {request['table']}", lambda: total, channel.progress) as bar:
        if total is None:
            return commit(channel, request, stage(channel, request, data, bar))
        request = {**request, "id": request.get("id") or new_id(), "expect_rows": total}
        return Commit.of(put(channel, request, data, bar))


def commit(channel: Channel, request: Request, uploads: Sequence[str]) -> Commit:
    fields = {name: request.get(name) for name in ("table", *COMMIT_FIELDS)}
    try:
        return Commit.of(channel.mutate("commit", {**fields, "uploads": uploads}))
    except ConflictError as error:
        error.uploads = uploads
        raise


def put(channel: Channel, request: Request, table: pa.Table, bar: Progress | None = None) -> dict[str, Any]:
    return _put(channel, request, table.schema, lambda: [table], bar)


def stage(
    channel: Channel, request: Request, tables: Iterable[pa.Table], bar: Progress | None = None
) -> list[str]:
    """Send rows without committing them, and return the uploads."""
    request = {**request, **dict.fromkeys(COMMIT_FIELDS), "stage": True}
    source, uploads, rows = _Source(tables), [], 0
    try:
        while (schema := source.next_upload()) is not None:
            receipt = _put(channel, request, schema, source.replay, bar)
            uploads.append(receipt["upload"])
            rows += receipt["rows"]
    except InvalidError as error:
        raise renumber(error, lambda row: f"row {rows + row}") from None
    except _SourceError as wrapper:
        failure = wrapper.args[0]
    else:
        return uploads
    raise failure


def renumber(error: InvalidError, name: Callable[[int], str]) -> InvalidError:
    """Name the row at fault as the caller knows it. The server counts from the start of an upload."""
    return InvalidError(re.sub(r'(?<=", )row (\d+)(?=:)', lambda m: name(int(m[1])), str(error), count=1))


class _SourceError(Exception):
    """Carries an error of the caller's iterator past the retries, which would take it for the end."""


class _Source:
    """Cuts a stream that can be read once into uploads that can be sent again."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._tables = iter(tables)
        self._kept: list[pa.Table] = []
        self._ahead: pa.Table | None = None
        self._bytes = 0

    def _peek(self) -> pa.Table | None:
        if self._ahead is None:
            try:
                self._ahead = next(self._tables, None)
            except Exception as error:
                raise _SourceError(error) from None
        return self._ahead

    def next_upload(self) -> pa.Schema | None:
        self._kept, self._bytes = [], 0
        table = self._peek()
        return None if table is None else table.schema

    def replay(self) -> Iterator[pa.Table]:
        yield from self._kept
        while self._bytes < UPLOAD_BYTES and (table := self._peek()) is not None:
            if self._kept and table.schema != self._kept[0].schema:
                return  # It starts an upload of its own, and the server decides whether it fits.
            self._kept.append(table)
            self._ahead, self._bytes = None, self._bytes + table.nbytes
            yield table


def _put(
    channel: Channel,
    request: Request,
    schema: pa.Schema,
    tables: Callable[[], Iterable[pa.Table]],
    bar: Progress | None,
) -> dict[str, Any]:
    descriptor = command(request)

    def attempt(client: flight.FlightClient) -> pa.Buffer | None:
        writer, results = client.do_put(descriptor, schema, channel.options)
        sent = 0
        try:
            for table in tables():
                rows = max(1, len(table) * BATCH_BYTES // max(table.nbytes, 1))
                for batch in table.to_batches(rows):
                    writer.write_batch(batch)
                    sent += len(batch)
                    if bar:
                        bar.advance(len(batch))
            writer.done_writing()
            receipt = results.read()
        except FLIGHT_ERRORS:
            if bar:
                bar.advance(-sent)
            writer.close()  # Only this raises the server's reason.
            raise
        except BaseException:
            # The server commits no put that is short of expect_rows, and none that stages.
            with suppress(*FLIGHT_ERRORS):
                writer.close()
            raise
        writer.close()
        if receipt is None:
            raise OSError("Flight returned unknown error, with message: the server sent no receipt")
        return receipt

    receipt: pa.Buffer = channel.call(attempt, None if request.get("stage") else request["id"])
    return dict(json.loads(receipt.to_pybytes()))
