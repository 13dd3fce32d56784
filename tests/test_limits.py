"""Each limit refuses by name, and leaves the server serving."""

import json
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, as_completed, wait

import numpy as np
import pyarrow as pa
import pytest
from client import serve
from pyarrow import flight


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A server with room for two scans and two uploads."""
    flags = ["--memory", "128MiB", "--max-message", "4MiB", "--compact-interval", "0"]
    with serve(tmp_path_factory.mktemp("small"), *flags) as (client, _):
        client.append("t", pa.table({"k": [1, 2]}), primary_key=["k"])
        yield client
        assert client.read(table="t").num_rows == 2


@pytest.mark.parametrize(
    ("field", "value", "text"),
    [
        ("rows", lambda: [0] * 5_000_001, "5000001 row IDs, more than the limit of 5000000"),
        ("keys", lambda: [0] * 5_000_001, "5000001 keys, more than the limit of 5000000"),
        ("ranges", lambda: [[0, 1]] * 1_000_001, "1000001 ranges, more than the limit of 1000000"),
        ("columns", lambda: ["k"] * 25_001, "25001 columns, more than the limit of 25000"),
        ("partitions", lambda: 100_001, "from 1 to 100000"),
        ("filter", lambda: "(" * 1001 + "true" + ")" * 1001, "nested more than 1000 deep"),
        ("filter", lambda: " " * (8 << 20) + "true", "longer than 8388608 bytes"),
        ("filter", lambda: " " * (64 << 20), "more than the limit of 67108864"),
    ],
)
def test_a_read_that_is_too_large(client, table, refused, field, value, text):
    client.append(table, pa.table({"k": [1]}), primary_key=["k"])
    with refused("INVALID_ARGUMENT", text):
        client.read(table=table, **{field: value()})


def test_columns_that_are_too_wide(small, refused):
    columns = [{"name": f"v{i}", "type": "fixed_size_list<float64>[1000000]"} for i in range(40)]
    with refused("INVALID_ARGUMENT", "more than the limit of 268435456"):
        small.action("alter", table="t", add=columns)


@pytest.mark.parametrize(("compression", "text"), [(None, "larger than max"), ("zstd", "once decompressed")])
def test_a_message_that_is_too_large(small, compression, text):
    zeros = pa.table({"k": np.zeros(1 << 20, dtype="i8")})
    command = flight.FlightDescriptor.for_command(json.dumps({"table": "z", "mode": "append", "stage": True}))
    options = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression=compression))
    with pytest.raises(pa.ArrowException, match=f"(?s)resource exhausted.*{text}"):
        writer, _ = small.flight.do_put(command, zeros.schema, options)
        with writer:
            writer.write_table(zeros)


def test_more_backfills_than_fit_in_memory_all_finish(small):
    values = np.arange(48_000 * 256, dtype="f4")
    data = pa.table({"v": pa.FixedSizeListArray.from_arrays(values, 256)})
    small.append("clips", data)
    command = {"table": "clips", "mode": "backfill", "read_version": 1, "stage": True}

    def backfill(endpoint):
        """Hold a scan and an upload at once, as a worker does."""
        batches = small.flight.do_get(endpoint.ticket).to_reader()
        schema = batches.schema.set(1, batches.schema.field(1).with_name("copy"))
        writer, results = small.flight.do_put(
            flight.FlightDescriptor.for_command(json.dumps(command)), schema
        )
        with writer:
            for batch in batches:
                writer.write_batch(pa.record_batch(batch.columns, schema=schema))
            writer.done_writing()
            return json.loads(results.read().to_pybytes())["upload"]

    endpoints = small.plan(table="clips", columns=["_row_id", "v"], partitions=6).endpoints
    with ThreadPoolExecutor(len(endpoints)) as pool:
        small.action("commit", table="clips", uploads=list(pool.map(backfill, endpoints)))
    assert small.read(table="clips", columns=["copy"])["copy"].equals(data["v"])


def test_a_request_that_memory_cannot_decode(small):
    with pytest.raises(pa.ArrowException, match="split it, or raise --memory"):
        small.read(table="t", keys=[1] * 1_000_000)
    assert len(small.read(table="t", keys=[1] * 100_000)) == 100_000


def test_unread_scans_of_few_large_rows_hold_up_no_take(tmp_path):
    with serve(tmp_path, "--memory", "256MiB", "--queue-timeout", "2s") as (client, _):
        client.append("blobs", pa.table({"blob": [bytes([i]) * 250_000 for i in range(200)]}))
        client.append("t", pa.table({"text": ["a"] * 2000}))
        connections = [flight.connect(client.address) for _ in range(20)]
        with ThreadPoolExecutor(len(connections)) as pool:
            opening = [pool.submit(c.do_get, flight.Ticket('{"table": "blobs"}')) for c in connections]
            wait(opening, return_when=FIRST_COMPLETED)
            for _ in range(20):
                assert len(client.read(table="t", rows=list(range(2000)))) == 2000
            for scan in as_completed(opening):
                if not scan.exception():
                    scan.result().cancel()
