"""A scan for an engine, which may want a few rows or all of them, and does not say which."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from grebe import _shared
from grebe._scanner import Scanner
from grebe._stream import LAST_ROW, ROW_ID

_FIRST_ROWS = 2048
_SPARSE = 8
_SMALL_PARTS, _SMALL_BYTES = 24, 1 << 20
_PART_BYTES = 8 << 20
_STRETCH_BYTES = 4 << 30
_THREADS = max(2, min(os.cpu_count() or 1, 6))


def batches(scanner: Scanner) -> Iterator[pa.RecordBatch]:
    """Yield the rows of a pinned scan of named columns in order, perhaps with `_row_id` after them.

    One call brings the first rows, which are all that a lookup or a LIMIT needs. If many follow,
    they come in parts, of which more are read at once as more are used.
    """
    columns, rows, last = scanner._request["columns"], 0, 0
    for batch in scanner._with(
        columns=list(dict.fromkeys([*columns, ROW_ID])), limit=_FIRST_ROWS
    ).to_batches():
        rows, last = rows + len(batch), batch[ROW_ID][-1].as_py()
        yield batch
    if rows < _FIRST_ROWS:
        return
    rest = scanner._with(ranges=[(last + 1, LAST_ROW)])
    # Parts are cut before the filter, and cost a call each, which a small result does not repay.
    selective = rest._request.get("filter") and last > _SPARSE * rows
    unfiltered = {**rest._request, "filter": None}  # With a filter, the server gives no size.
    if selective or rest._channel.plan(unfiltered).total_bytes <= _SMALL_PARTS * _SMALL_BYTES:
        yield from rest.to_batches()
    else:
        yield from _read_ahead(_parts(rest))


def _parts(scanner: Scanner) -> Iterator[Scanner]:
    """Plan as the scan goes, so that a huge table starts at once. It may be abandoned, so start small."""
    small = _SMALL_PARTS
    for stretch in scanner.partitions(bytes=_STRETCH_BYTES):
        for part in stretch.partitions(bytes=_PART_BYTES):
            pieces = part.partitions(bytes=_SMALL_BYTES) if small > 0 else [part]
            small -= len(pieces)
            yield from pieces


def _read_ahead(parts: Iterator[Scanner]) -> Iterator[pa.RecordBatch]:
    reading: deque[Future[pa.Table]] = deque()
    pool = ThreadPoolExecutor(_THREADS, "grebe-scan")
    try:
        for started, part in enumerate(parts):
            reading.append(pool.submit(_shared.read, part._channel, part._request))
            if len(reading) > min(1 + started - _SMALL_PARTS, _THREADS):  # Small parts come singly.
                yield from reading.popleft().result().to_batches()
        while reading:
            yield from reading.popleft().result().to_batches()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
