"""Flight calls to one server, retried while it is away."""

import base64
import ctypes
import datetime
import decimal
import json
import os
import random
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import pyarrow as pa
from pyarrow import flight

from grebe import _server
from grebe._address import Address, is_confidential
from grebe.errors import (
    ConflictError,
    Error,
    ExistsError,
    InvalidError,
    NotFoundError,
    UnavailableError,
    UnknownOutcomeError,
    translate,
)

T = TypeVar("T")
Request = Mapping[str, Any]
Hear = Callable[[float], None] | None

# In the middle of a stream pyarrow raises a plain OSError.
FLIGHT_ERRORS = (pa.ArrowException, OSError)
# Without pings, a call would wait for ever on a server that vanished without hanging up.
_KEEPALIVE = [("grpc.keepalive_time_ms", 60_000), ("grpc.http2.max_pings_without_data", 0)]
_VERDICTS = (InvalidError, NotFoundError, ExistsError, ConflictError)
_NEVER_SENT = "failed to connect to all addresses"


def _plain(value: Any) -> Any:
    """Return what JSON has for a value that it does not know."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, uuid.UUID):
        return str(value)
    if getattr(getattr(value, "dtype", None), "kind", "") == "M" and hasattr(value, "astype"):
        return value.astype(str).tolist()  # NumPy would turn nanoseconds into an integer.
    for method in ("to_pylist", "tolist", "to_list", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, range | set | frozenset):
        return list(value)
    raise InvalidError(f"a request cannot hold a {type(value).__name__}")


_encoder = json.JSONEncoder(separators=(",", ":"), default=_plain, check_circular=False)


def encode(request: Request) -> bytes:
    return _encoder.encode({k: v for k, v in request.items() if v is not None}).encode()


def command(request: Request) -> flight.FlightDescriptor:
    return flight.FlightDescriptor.for_command(encode(request))


class _Process:
    """What this process has done with gRPC, whose threads a fork leaves behind."""

    used = False
    forked = False
    channels: ClassVar["weakref.WeakSet[Channel]"] = weakref.WeakSet()
    shared: ClassVar[dict[tuple[Address, str], "Channel"]] = {}

    @classmethod
    def after_fork(cls) -> None:
        cls.forked = cls.used
        for channel in cls.channels:
            # Destroying the copy of a client would hang, or close the parent's connection.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel._client))
            channel._client, channel._server, channel._lock = None, None, threading.Lock()


os.register_at_fork(after_in_child=_Process.after_fork)


def forked() -> bool:
    """Report whether Flight would hang in this process."""
    return _Process.forked


def shared(address: Address, url: str = "") -> "Channel":
    """Return this process's channel to an address, so that a worker's tasks share one."""
    key = (address, url)
    return _Process.shared.get(key) or _Process.shared.setdefault(key, Channel(address, url))


class Channel:
    """Safe for threads. A pickled copy uses the same private server if it can, or else starts one."""

    def __init__(self, address: Address, url: str = "", progress: bool | None = False) -> None:
        self.address, self.progress = address, progress
        self.url = url or ("" if address.private else address.location)
        self.options = flight.FlightCallOptions(
            headers=[(b"authorization", address.authorization)] if address.authorization else None,
            # gRPC can hand over buffers at any address. Only misaligned ones are copied.
            read_options=pa.ipc.IpcReadOptions(ensure_alignment=pa.ipc.Alignment.DataTypeSpecific),
        )
        self._client: flight.FlightClient | None = None
        self._server: _server.Server | None = None
        self._lock = threading.Lock()
        self._closed = False
        _Process.channels.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return shared, (self.address, self.url)

    def client(self) -> flight.FlightClient:
        if (client := self._client) is not None:
            return client
        with self._lock:
            if self._client is None:
                self._client = self._connect()
            return self._client

    def _connect(self) -> flight.FlightClient:
        if self._closed:
            raise Error("the connection is closed")
        if _Process.forked:
            raise Error(
                "gRPC does not work in a process forked from one that has used it: "
                'start workers with multiprocessing.get_context("spawn") or "forkserver"'
            )
        if self.address.private and not _server.answers(self.url):
            store = self.address.location
            if self.url and "://" not in store and not os.path.isdir(store):
                raise Error(f"{store} is not on this host: use a shared directory, a bucket or a server")
            self._server = _server.Server(store, self.address.server_flags)
            self.url = self._server.url
        _Process.used = True
        try:
            return flight.FlightClient(self.url, generic_options=_KEEPALIVE, **dict(self.address.tls))
        except pa.ArrowException as error:
            raise InvalidError(f"cannot connect to {self.url}: {error}") from None

    def peer(self, url: str) -> "Channel":
        """Return a channel to another server of the store, unless that would be less secure than this."""
        home = self.address.location
        weaker = is_confidential(home) and not is_confidential(url)
        if self.address.private or url == self.url or weaker or url.split(":")[0] != home.split(":")[0]:
            return self
        return shared(self.address, url)

    def reset(self) -> None:
        """Connect afresh, since the old client would back off for seconds. A failed peer is given up."""
        with self._lock:
            self._client = None
            if not self.address.private:
                self.url = self.address.location

    def close(self) -> None:
        with self._lock:
            self._closed, self._client = True, None
            if self._server:
                self._server.stop()

    def call(self, attempt: Callable[[flight.FlightClient], T], id: str | None = None) -> T:
        """Run attempt until the server answers. It must be safe to repeat, as one with an id is."""
        retry = None
        while True:
            client = self.client()
            try:
                return attempt(client)
            except FLIGHT_ERRORS as error:
                retry = retry or Retry(self, id)
                retry.wait(error)

    def action(self, name: str, request: Request, hear: Hear = None) -> dict[str, Any]:
        """Return an action's result. `hear` is told what share is done, if the action reports that."""
        action = flight.Action(name, encode(request))

        def attempt(client: flight.FlightClient) -> dict[str, Any]:
            for message in client.do_action(action, self.options):
                result = dict(json.loads(message.body.to_pybytes()))
                if hear and "done" in result:
                    hear(result["done"])
            return result

        return self.call(attempt, request.get("id"))

    def mutate(self, name: str, request: Request, hear: Hear = None) -> dict[str, Any]:
        return self.action(name, {**request, "id": request.get("id") or new_id()}, hear)

    def schema(self, request: Request) -> pa.Schema:
        return self.call(lambda c: c.get_schema(command(request), self.options)).schema

    def plan(self, request: Request) -> flight.FlightInfo:
        return self.call(lambda c: c.get_flight_info(command(request), self.options))


def new_id() -> str:
    """Return an ID that carries its date, as a UUIDv7 does, which lets the server forget it in time."""
    dated = (time.time_ns() // 1_000_000).to_bytes(6) + b"\x70" + os.urandom(1) + uuid.uuid4().bytes[8:]
    return f"retry-{uuid.UUID(bytes=dated)}"


class Retry:
    """Paces the attempts that follow one failure."""

    def __init__(self, channel: Channel, id: str | None = None) -> None:
        self._channel, self._id = channel, id
        self._deadline = time.monotonic() + channel.address.retry_seconds
        self._pause = 0.02
        self._in_doubt = False

    def wait(self, cause: Exception) -> None:
        """Return when it is time to try again, or raise the typed error."""
        error = translate(cause)
        if isinstance(error, UnavailableError | UnknownOutcomeError):
            self._in_doubt |= self._id is not None and _NEVER_SENT not in str(error)
            self._channel.reset()
            if (left := self._deadline - time.monotonic()) > 0:
                # The system's generator leaves a user's seeded one alone.
                time.sleep(min(left, self._pause * random.SystemRandom().uniform(0.5, 1)))
                self._pause = min(2 * self._pause, 2)
                return
            error = UnavailableError(f"{self._channel.address.location}: {error}")
        # Only a verdict on the request itself shows that an earlier attempt did not commit.
        if self._in_doubt and not isinstance(error, _VERDICTS):
            error = UnknownOutcomeError(f"{error}: it may have been committed; repeat with id={self._id!r}")
            error.id = self._id
        raise error from None
