"""A read, and the forms that its result can take."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import flight

from grebe._channel import Channel, Request
from grebe._columns import to_numpy
from grebe._progress import Progress
from grebe._stream import UUID_KEY, VERSION_KEY, Stream, rebatch
from grebe.errors import InvalidError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

MAX_PARTITIONS = 100_000


class Scanner:
    """A read that has not begun. Each method runs it afresh, on one version throughout."""

    def __init__(self, channel: Channel, request: Request) -> None:
        self._channel, self._request = channel, request

    def __repr__(self) -> str:
        return f"<grebe.Scanner { ({k: v for k, v in self._request.items() if v is not None}) }>"

    def _with(self, **changes: Any) -> "Scanner":
        return Scanner(self._channel, {**self._request, **changes})

    @property
    def schema(self) -> pa.Schema:
        return self._channel.schema(self._request)

    def _known_rows(self) -> int | None:
        rows: int = self._channel.plan(self._request).total_records
        return rows if rows >= 0 else None

    def count_rows(self) -> int:
        """Count from metadata, or else by a scan that returns no columns."""
        bare = self._with(columns=[])
        rows = bare._known_rows()
        return sum(map(len, bare.to_batches())) if rows is None else rows

    def explain(self) -> dict[str, Any]:
        """Return the indexes that the read would use, and the rows and bytes that it would skip."""
        return self._channel.action("explain", self._request)

    def partitions(self, count: int | None = None, *, bytes: int | None = None) -> list["Scanner"]:
        """Split into at most `count` reads, or ones of about `bytes`, of one version.

        In order they add up to this read. Each can be pickled and run anywhere.
        """
        info = self._channel.plan({**self._request, "partitions": count, "partition_bytes": bytes})
        return [Scanner(self._route(end), json.loads(end.ticket.ticket)) for end in info.endpoints]

    def _route(self, endpoint: flight.FlightEndpoint) -> Channel:
        return self._channel.peer(endpoint.locations[0].uri.decode()) if endpoint.locations else self._channel

    def to_reader(self, batch_size: int | None = None) -> pa.RecordBatchReader:
        stream = Stream(self._channel, self._request)
        return pa.RecordBatchReader.from_batches(stream.schema, _sized(stream, batch_size))

    def to_batches(self, batch_size: int | None = None) -> Iterator[pa.RecordBatch]:
        """Stream the rows, by default in the server's batches of a few MiB."""
        return _sized(Stream(self._channel, self._request), batch_size)

    def to_table(self) -> pa.Table:
        stream, batches = Stream(self._channel, self._request), []
        with Progress(f"read {self._request['table']}", self._known_rows, self._channel.progress) as bar:
            for batch in stream:
                batches.append(batch)
                bar.advance(len(batch))
        return pa.Table.from_batches(batches, stream.schema)

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        table = self.to_table()
        frame: pd.DataFrame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # As floats, large ones would be rounded, and written back so.
            if pa.types.is_integer(column.type) and column.null_count and name in frame.columns:
                kind = str(column.type).replace("uint", "UInt").replace("int", "Int")
                frame[name] = pd.api.types.pandas_dtype(kind).__from_arrow__(column)
        frame.attrs |= {key.decode(): table.schema.metadata[key].decode() for key in (VERSION_KEY, UUID_KEY)}
        return frame

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.to_table())

    def to_numpy(self) -> dict[str, NDArray[Any]]:
        """Return each column as `grebe.to_numpy` does. Joining batches takes one copy."""
        table = self.to_table()
        return {name: to_numpy(table[name]) for name in table.column_names}

    def to_numpy_batches(self) -> Iterator[dict[str, NDArray[Any]]]:
        """Stream views of the received buffers, with no copy of numbers or vectors."""
        for batch in self.to_batches():
            yield {name: to_numpy(batch[name]) for name in batch.schema.names}

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)


def _sized(stream: Stream, batch_size: int | None) -> Iterator[pa.RecordBatch]:
    if batch_size is None:
        return iter(stream)
    if batch_size < 1:
        raise InvalidError(f"batch_size is {batch_size}, but must be positive")
    return rebatch(iter(stream), batch_size)
