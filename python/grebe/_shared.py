"""Reads from a private server, which on Linux writes the rows into memory that it shares with us."""

import mmap
import os
import weakref
from collections import deque

import pyarrow as pa
from pyarrow import flight

from grebe._channel import FLIGHT_ERRORS, Channel, Request, encode
from grebe._stream import Stream

# Small results are faster through the socket. A large one holds a slab while any of it is in use, so a
# program that keeps many gets the rest through the socket.
_LEAST_ROWS = 64
_MOST_SLABS = 16
_IDLE_BYTES = 256 << 20


class _Slab:
    """It is reused, since fresh pages would cost as much as the socket does."""

    def __init__(self) -> None:
        name = os.urandom(12).hex()
        self.fd = os.memfd_create(f"grebe-{name}")
        weakref.finalize(self, os.close, self.fd)
        offer = f"{os.getpid()} {self.fd} {name}".encode()
        self.options = flight.FlightCallOptions(headers=[(b"grebe-shared-memory", offer)])
        self.mapped = pa.py_buffer(b"")
        self.reusable = True
        _slabs.add(self)

    def lend(self, length: int) -> pa.Buffer:
        if length > self.mapped.size:
            self.mapped = pa.py_buffer(mmap.mmap(self.fd, 0))
        return pa.foreign_buffer(self.mapped.address, length, _Loan(self))


class _Loan:
    """Arrow drops it with the last array of a result."""

    def __init__(self, slab: _Slab) -> None:
        self._slab, self._free, self._room = slab, _free, _IDLE_BYTES  # It can outlive the module.

    def __del__(self) -> None:
        idle = sum(slab.mapped.size for slab in (self._slab, *self._free))
        if self._slab.reusable and idle <= self._room:
            self._free.append(self._slab)


_slabs: "weakref.WeakSet[_Slab]" = weakref.WeakSet()
_free: deque[_Slab] = deque()


def _retire() -> None:
    """A fork shares these pages instead of copying them, so neither side may write there again."""
    for slab in list(_slabs):
        slab.reusable = False
    _free.clear()


os.register_at_fork(before=_retire)


def _borrow() -> _Slab | None:
    try:
        return slab if (slab := _free.pop()).reusable else None
    except IndexError:
        return _Slab() if len(_slabs) < _MOST_SLABS and hasattr(os, "memfd_create") else None


def take(channel: Channel, request: Request, rows: int) -> pa.Table:
    """Return the result of a take of about so many rows."""
    return read(channel, request) if rows >= _LEAST_ROWS else Stream(channel, request).read_all()


def read(channel: Channel, request: Request) -> pa.Table:
    """Return a result that is neither tiny nor larger than a block of Ray."""
    try:
        if channel.address.private and (slab := _borrow()):
            reader = channel.client().do_get(flight.Ticket(encode(request)), slab.options)
            chunks = list(reader)
            if chunks and chunks[0].data is None:
                return pa.ipc.open_stream(slab.lend(int(chunks[0].app_metadata.to_pybytes()))).read_all()
            _free.append(slab)
            return pa.Table.from_batches([chunk.data for chunk in chunks], reader.schema)
    except FLIGHT_ERRORS:
        pass  # The server may still be writing, so the slab is dropped. A stream retries, and names errors.
    return Stream(channel, request).read_all()
