"""Connecting, and a store's tables."""

import os
from collections.abc import Sequence
from typing import Any, Literal, Self, Unpack

import pyarrow as pa

from grebe._address import RETRY_SECONDS, Pem, address_of
from grebe._channel import FLIGHT_ERRORS, Channel
from grebe._convert import Data
from grebe._reads import Version
from grebe._table import Table
from grebe._write import Commit, WriteOptions
from grebe.errors import ExistsError, InvalidError, NotFoundError, translate


def connect(
    uri: str | os.PathLike[str],
    *,
    token: str | None = None,
    username: str | None = None,
    password: str | None = None,
    tls_ca: Pem | None = None,
    tls_cert: Pem | None = None,
    tls_key: Pem | None = None,
    allow_plaintext: bool = False,
    server_flags: Sequence[str] = (),
    retry_seconds: float = RETRY_SECONDS,
    progress: bool | None = None,
) -> "Connection":
    """Join the server at a grpc URL, or start a private one for a directory or a bucket.

    Args:
        token: Sent as a Bearer header; by default $GREBE_TOKEN. Or give username and password.
        tls_ca: The authority to trust, in place of the system's. tls_cert and tls_key are the client's.
        allow_plaintext: Send credentials to another host without TLS.
        server_flags: More flags for a private server's `flightsrv serve`.
        retry_seconds: How long calls keep trying while the server is away.
        progress: Whether long work shows a bar. By default it does in terminals and notebooks.
    """
    uri = os.fspath(uri)
    address = address_of(
        uri,
        token,
        username,
        password,
        tls_ca,
        tls_cert,
        tls_key,
        allow_plaintext,
        server_flags,
        retry_seconds,
    )
    channel = Channel(address, progress=progress)
    client = channel.client()
    try:
        # Not retried: a wrong address or certificate should fail now.
        client.list_actions(channel.options)
    except FLIGHT_ERRORS as cause:
        channel.close()
        error = translate(cause)
        raise type(error)(f"cannot connect to {uri}: {error}") from None
    return Connection(channel)


class Connection:
    """A store's tables. It can be shared by threads, and pickled, credentials included."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def __repr__(self) -> str:
        return f"<grebe.Connection {self._channel.address.location}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getitem__(self, name: str) -> Table:
        return self.open_table(name)

    def __contains__(self, name: str) -> bool:
        try:
            self.open_table(name)
        except NotFoundError:
            return False
        return True

    @property
    def url(self) -> str:
        """The server's URL, for other Flight clients."""
        return self._channel.url

    def close(self) -> None:
        """Disconnect, and stop the server if it is private."""
        self._channel.close()

    def table_names(self, prefix: str = "") -> list[str]:
        options = self._channel.options
        flights = self._channel.call(lambda c: list(c.list_flights(prefix.encode(), options)))
        return [info.descriptor.path[0].decode() for info in flights]

    def table(self, name: str) -> Table:
        """Return a table that need not exist yet: its first write creates it."""
        return Table(self._channel, name)

    def open_table(self, name: str, version: Version | None = None) -> Table:
        """Return a table that exists, pinned to a version or tag if one is given."""
        table = self.table(name)
        pinned = table.checkout(version)
        return table if version is None else pinned

    def create_table(
        self,
        name: str,
        data: Data | None = None,
        *,
        mode: Literal["create", "overwrite"] = "create",
        **options: Unpack[WriteOptions],
    ) -> Table:
        """Create a table from data, a `schema` or both. Of two that race to create one, one fails."""
        if data is None:
            schema: pa.Schema | None = options.get("schema")
            if schema is None:
                raise InvalidError("a new table needs data or a schema")
            data = schema.empty_table()
        table = self.table(name)
        if mode == "overwrite":
            table.overwrite(data, replace_schema=True, **options)
        elif mode != "create":
            raise InvalidError(f'mode is {mode!r}, but must be "create" or "overwrite"')
        elif options.get("id") is None and name in self:  # With an id, it may be a repeat.
            raise ExistsError(f'table {name!r} exists: open it, or pass mode="overwrite"')
        else:
            table._write("append", data, options, create=True)
        return table

    def drop_table(self, name: str, *, id: str | None = None) -> Commit:
        """Drop a table. `table(name).restore(version)` brings it back, until gc."""
        return Commit.of(self._channel.mutate("drop", {"table": name, "id": id}))

    def action(self, action: str, /, **request: Any) -> dict[str, Any]:
        """Call any action of the protocol. Give an `id` if it commits, since it may be retried."""
        return self._channel.action(action, request)
