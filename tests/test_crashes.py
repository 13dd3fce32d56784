"""Killed servers and damaged files."""

import json
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pyarrow as pa
from client import Client, serve
from pyarrow import flight

BATCH = 200


def batch(number):
    vectors = pa.FixedSizeListArray.from_arrays(np.full(BATCH * 64, number, np.float32), 64)
    return pa.table({"batch": [number] * BATCH, "v": vectors})


def write_until_killed(address, numbers, appended, backfilled):
    client = Client(address)
    try:
        for number in numbers:
            version = client.append("t", batch(number))["version"]
            appended.add(number)
            rows = client.read(table="t", version=version, columns=["_row_id"], filter=f"batch = {number}")
            upload = client.backfill("t", rows.append_column("w", batch(number)["v"]), version, stage=True)
            client.action("commit", table="t", uploads=[upload["upload"]])
            backfilled.add(number)
    except flight.FlightUnavailableError:
        return


def test_kill_9_loses_no_acknowledged_commit_and_shows_no_partial_one(tmp_path):
    rng, numbers, appended, backfilled = random.Random(1), count(1), set(), set()
    with serve(tmp_path) as (client, _):
        client.append("t", batch(0).append_column("w", batch(0)["v"]))
    for _ in range(15):
        with serve(tmp_path, "--compact-interval", "20ms") as (client, server), ThreadPoolExecutor(3) as pool:
            writers = [
                pool.submit(write_until_killed, client.address, numbers, appended, backfilled)
                for _ in range(3)
            ]
            time.sleep(rng.uniform(0.05, 0.3))
            server.kill()
            for writer in writers:
                writer.result()

    with serve(tmp_path) as (client, _):
        rows = client.read(table="t")
        assert client.action("verify", table="t")["problems"] == []
    seen = {}
    for start in range(0, rows.num_rows, BATCH):
        part = rows.slice(start, BATCH)
        number = part["batch"][0].as_py()
        assert number not in seen
        assert part.select(["batch", "v"]).equals(batch(number))
        seen[number] = part["w"].null_count == 0
        assert part["w"].equals(part["v"]) if seen[number] else part["w"].null_count == BATCH
    assert backfilled
    assert appended <= seen.keys()
    assert all(seen[number] for number in backfilled)


def test_a_graceful_stop_lets_a_put_finish(tmp_path):
    with serve(tmp_path) as (client, server):
        command = json.dumps({"table": "t", "mode": "append", "expect_rows": 2 * BATCH})
        writer, results = client.flight.do_put(flight.FlightDescriptor.for_command(command), batch(1).schema)
        writer.write_table(batch(1))
        while not list(tmp_path.glob(".tmp/*")):
            time.sleep(0.01)
        server.send_signal(signal.SIGTERM)
        time.sleep(0.2)
        writer.write_table(batch(2))
        writer.done_writing()
        assert json.loads(results.read().to_pybytes()) == {"version": 1, "rows": 2 * BATCH}
        writer.close()
        assert server.wait(10) == 0


def test_a_file_damaged_under_a_running_server_gives_an_error(tmp_path, refused):
    with serve(tmp_path) as (client, _):
        client.append("t", batch(1))
        client.append("other", batch(1))
        assert client.read(table="t", rows=[100, 3]).equals(batch(1).slice(0, 2))
        (path,) = tmp_path.glob("t/_data/*.vortex")
        with path.open("r+b") as file:
            file.seek(1000)
            file.write(b"\x55")
            file.flush()
            with refused("DATA_LOSS", path.name):
                client.read(table="t")
            file.truncate(10)
            with refused("DATA_LOSS", path.name):
                client.read(table="t", rows=[100, 3])
        assert path.name in client.action("verify", table="t")["problems"][0]
    (tmp_path / "t/_metadata/manifest-1.avro").write_bytes(b"Obj\x01")
    with serve(tmp_path) as (client, _):
        with refused("DATA_LOSS", "manifest-1.avro"):
            client.read(table="t")
        assert [info.total_records for info in client.flight.list_flights()] == [BATCH, -1]
