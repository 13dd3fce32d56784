"""Lance behind a pyarrow Flight server, in a process of its own.

It speaks enough of Grebe's protocol for the same client, with a URI for a table's name. It keeps data
sets open, and hands pyarrow native streams, so that no batch passes through Python on its way out.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from client import Client
from pyarrow import flight

from bench import ROOT, disk
from bench.peers.lance import create, read

opened = cache(lance.dataset)


@cache
def in_memory(uri: str, *columns: str) -> pa.Table:
    return opened(uri).to_table(list(columns), batch_size=8192)


class Server(flight.FlightServerBase):  # type: ignore[misc]
    def do_get(self, context: Any, ticket: flight.Ticket) -> flight.RecordBatchStream:
        request = json.loads(ticket.ticket)
        uri, columns = request.pop("table"), request.pop("columns")
        if request.pop("from_memory", False):
            ready = in_memory(uri, *columns)
            if request.get("rows"):  # As many rows as a take asks for, but with no finding of them.
                ready = ready.slice(0, len(request["rows"]))
            return flight.RecordBatchStream(ready.to_reader(request["batch_size"]))
        return flight.RecordBatchStream(read(opened(uri), columns, **request))

    def do_put(self, context: Any, descriptor: flight.FlightDescriptor, reader: Any, writer: Any) -> None:
        command = json.loads(descriptor.command)
        path = Path(command["table"])
        if command["mode"] == "append":
            create(path, reader.to_reader(), command["format"])
        else:  # Lance's fastest backfill has no join: it takes the rows in the table's order.
            lance.dataset(path).add_columns(reader.to_reader(), batch_size=command["batch_size"])
        disk.sync(path)  # Lance does not.
        writer.write(pa.py_buffer(b"{}"))


@contextmanager
def client() -> Iterator[Client]:
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, stdin=pipe, stdout=pipe) as process:
        assert process.stdout
        connection = Client(f"grpc://127.0.0.1:{int(process.stdout.readline())}")
        with connection.flight:
            yield connection


if __name__ == "__main__":
    with Server("grpc://127.0.0.1:0") as server:
        print(server.port, flush=True)
        sys.stdin.read()  # It ends when the parent does, however that happens.
