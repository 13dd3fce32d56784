"""A DoGet that carries on where a broken connection left it."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import flight

from grebe._channel import FLIGHT_ERRORS, Channel, Request, Retry, encode

VERSION_KEY = b"grebe.version"
UUID_KEY = b"grebe.uuid"
ROW_ID = "_row_id"
LAST_ROW = 2**63 - 1


def version_of(schema: pa.Schema) -> int:
    return int(schema.metadata[VERSION_KEY])


class Stream:
    """One pass over a read's batches. Until it breaks, it asks for nothing that a bare DoGet would not."""

    def __init__(self, channel: Channel, request: Request) -> None:
        self._channel, self._request = channel, request
        self._reader = self._open(request)
        self.schema: pa.Schema = self._reader.schema

    def _open(self, request: Request) -> flight.FlightStreamReader:
        ticket, options = flight.Ticket(encode(request)), self._channel.options
        return self._channel.call(lambda client: client.do_get(ticket, options))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        delivered = skip = 0
        retry = None
        try:
            while True:
                try:
                    # Batch by batch, Ctrl-C works, and read_all's costly signal handler is spared.
                    batch = self._reader.read_chunk().data
                except StopIteration:
                    return
                except FLIGHT_ERRORS as error:
                    retry = retry or Retry(self._channel)
                    retry.wait(error)
                    request, skip = self._remainder(delivered)
                    self._reader = self._open(request)
                    continue
                if skip:
                    batch, skip = batch.slice(min(skip, len(batch))), max(skip - len(batch), 0)
                if rows := len(batch):
                    delivered, retry = delivered + rows, None
                    yield batch
        except BaseException:
            self._reader.cancel()  # Otherwise dropping the reader would drain the stream.
            raise

    def _remainder(self, delivered: int) -> tuple[Request, int]:
        """Return a request at the same version, and how many of its rows were already delivered."""
        request: dict[str, Any] = {**self._request, "version": version_of(self.schema), "as_of": None}
        if not delivered or any(request.get(picks) is not None for picks in ("rows", "keys", "search")):
            return request, delivered
        # A scan is in row-ID order, so its IDs alone say where it had got to.
        start = 0
        for batch in Stream(self._channel, {**request, "columns": [ROW_ID], "limit": delivered}):
            start = batch[ROW_ID][-1].as_py() + 1
        ranges = request.get("ranges") or [(0, LAST_ROW)]
        request["ranges"] = [(max(first, start), end) for first, end in ranges if end > start]
        if request.get("limit") is not None:
            request["limit"] -= delivered
        return request, 0

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(list(self), self.schema)


def rebatch(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.RecordBatch]:
    """Yield batches of exactly size rows, but for the last. Only those that span two are copied."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        while len(batch):
            held.append(batch.slice(0, size - rows))
            rows, batch = rows + len(held[-1]), batch.slice(len(held[-1]))
            if rows == size:
                yield held[0] if len(held) == 1 else pa.concat_batches(held)
                held, rows = [], 0
    if held:
        yield held[0] if len(held) == 1 else pa.concat_batches(held)
