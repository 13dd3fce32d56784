"""All that it takes to use Grebe from stock pyarrow: JSON requests over Flight."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight

FLIGHTSRV = Path(__file__).resolve().parents[2] / "bin" / "flightsrv"


class Client:
    def __init__(self, address: str = "grpc://127.0.0.1:8815") -> None:
        self.address = address
        self.flight = flight.connect(address)

    def read(self, **request: Any) -> pa.Table:
        """Scan or take, in one round trip."""
        return self.get(flight.Ticket(json.dumps(request)))

    def plan(self, **request: Any) -> flight.FlightInfo:
        """Return endpoints, whose tickets any worker can `get` from any server."""
        return self.flight.get_flight_info(flight.FlightDescriptor.for_command(json.dumps(request)))

    def get(self, ticket: flight.Ticket) -> pa.Table:
        return self.flight.do_get(ticket).to_reader().read_all()

    def put(self, data: pa.Table, /, **command: Any) -> dict[str, Any]:
        """Send rows and return the receipt. Commits them, unless `stage` is true."""
        command.setdefault("expect_rows", data.num_rows)
        descriptor = flight.FlightDescriptor.for_command(json.dumps(command))
        writer, results = self.flight.do_put(descriptor, data.schema)
        # pyarrow reports a refusal only from close(), which leaving the block calls.
        with writer:
            writer.write_table(data, max_chunksize=max(1, data.num_rows * (2 << 20) // max(data.nbytes, 1)))
            writer.done_writing()
            receipt = results.read()
        if receipt is None:
            raise RuntimeError("the server sent no receipt, so the rows may not have been written")
        return dict(json.loads(receipt.to_pybytes()))

    def append(self, table: str, data: pa.Table, **command: Any) -> dict[str, Any]:
        return self.put(data, table=table, mode="append", **command)

    def backfill(self, table: str, data: pa.Table, read_version: int | str, **command: Any) -> dict[str, Any]:
        return self.put(data, table=table, mode="backfill", read_version=read_version, **command)

    def action(self, action: str, /, **request: Any) -> dict[str, Any]:
        # do_action is lazy: an error surfaces only when its results are read.
        (result,) = self.flight.do_action(flight.Action(action, json.dumps(request).encode()))
        return dict(json.loads(result.body.to_pybytes()))


def version_of(schema: pa.Schema) -> int:
    """Return the version that a result or a plan was read from."""
    return int(schema.metadata[b"grebe.version"])


@contextmanager
def serve(store: Path, *flags: str) -> Iterator[tuple[Client, "subprocess.Popen[str]"]]:
    """Run a server on a free loopback port."""
    command = [str(FLIGHTSRV), "serve", "--store", str(store), "--listen", "127.0.0.1:0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            greeting = server.stdout.readline() if server.stdout else ""
            if not greeting:
                raise RuntimeError("flightsrv did not start")
            client = Client(greeting.split()[-1])
            with client.flight:
                yield client, server
        finally:
            server.terminate()
