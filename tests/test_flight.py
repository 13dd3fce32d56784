"""The main job, through stock pyarrow: append, backfill, scan and take."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from client import Client, version_of
from pyarrow import flight

ROWS = 5000


def vectors(ids, dimension=64):
    values = np.add.outer(np.asarray(ids, np.float32), np.arange(dimension, dtype=np.float32) / 1024)
    return pa.FixedSizeListArray.from_arrays(values.ravel(), dimension)


def command(**request):
    return flight.FlightDescriptor.for_command(json.dumps(request))


@pytest.fixture
def clips(client, table):
    ids = np.arange(ROWS)
    data = pa.table({"id": ids, "caption": [f"clip {i}" for i in ids], "embedding": vectors(ids)})
    assert client.append(table, data) == {"version": 1, "rows": ROWS}
    return data


def test_demo_runs():
    demo = Path(__file__).parents[1] / "examples" / "python" / "demo.py"
    output = subprocess.run([sys.executable, demo], check=True, capture_output=True, text=True).stdout
    assert "embed again just the stale rows                200" in output


def test_scan_take_and_projection(client, table, clips):
    assert client.read(table=table).equals(clips)
    assert client.read(table=table, rows=[4999, 7, 7, 0]).equals(clips.take([4999, 7, 7, 0]))
    assert client.read(table=table, rows=[3, 9999, -1, 2], missing="skip")["id"].to_pylist() == [3, 2]
    assert client.read(table=table, rows=[9, 2, 8, 9], filter="id > 5")["id"].to_pylist() == [9, 8, 9]
    some = client.read(
        table=table, columns=["caption", "_row_id"], filter="id % 2 = 1", ranges=[[4, 8], [0, 5]], limit=3
    )
    assert some.to_pydict() == {"caption": ["clip 1", "clip 3", "clip 5"], "_row_id": [1, 3, 5]}


@pytest.mark.parametrize("none", [{"rows": []}, {"ranges": []}, {"limit": 0}, {"filter": "false"}], ids=str)
def test_an_empty_list_means_no_rows(client, table, clips, none):
    result = client.read(table=table, **none)
    assert (result.num_rows, result.column_names, version_of(result.schema)) == (0, clips.column_names, 1)
    (endpoint,) = client.plan(table=table, **none).endpoints
    assert client.get(endpoint.ticket).num_rows == 0


def test_no_columns_still_counts_rows(client, table, clips):
    reader = client.flight.do_get(
        flight.Ticket(json.dumps({"table": table, "columns": [], "filter": "id < 7"}))
    )
    assert [(b.num_columns, b.num_rows) for b in reader.to_reader()] == [(0, 7)]


def test_a_shuffled_backfill_touches_no_file_and_old_versions_stay(client, table, clips, files):
    before = files()
    ids = np.random.default_rng(0).permutation(ROWS)
    column = vectors(ids, 768)
    client.backfill(table, pa.table({"_row_id": ids, "v2": column}), 1)

    after = files()
    assert before.items() <= after.items()
    assert sum(size for path, (size, _) in after.items() if path not in before) <= 1.02 * column.nbytes
    assert client.read(table=table)["v2"].combine_chunks().equals(vectors(np.arange(ROWS), 768))
    assert client.read(table=table, version=1).equals(clips)


@pytest.mark.parametrize("split", [{"partitions": 7}, {"partition_bytes": 200_000}], ids=str)
def test_endpoints_are_even_and_pinned(client, table, clips, split):
    info = client.plan(table=table, **split)
    client.append(table, clips)
    parts = [client.get(e.ticket) for e in info.endpoints]
    assert (len(parts), info.total_records, version_of(info.schema)) == (7, ROWS, 1)
    assert max(p.num_rows for p in parts) - min(p.num_rows for p in parts) <= 1
    assert all(p.schema.equals(info.schema, check_metadata=True) for p in parts)
    assert pa.concat_tables(parts).equals(clips)


@pytest.mark.parametrize(
    "request_",
    [{"rows": [9, 3, 3, 4000, 1]}, {"ranges": [[10, 20], [15, 30], [4000, 9000]]}, {"filter": "id % 9 = 0"}],
    ids=str,
)
def test_endpoints_add_up_to_the_request(client, table, clips, request_):
    endpoints = client.plan(table=table, partitions=3, **request_).endpoints
    assert len(endpoints) == 3
    assert pa.concat_tables(client.get(e.ticket) for e in endpoints).equals(
        client.read(table=table, **request_)
    )
    assert len(client.plan(table=table, partitions=3, limit=2, **request_).endpoints) == 1


def test_listing_and_path_descriptors(client, table, clips):
    (info,) = client.flight.list_flights(table.encode())
    assert (info.descriptor.path, info.total_records) == ([table.encode()], ROWS)
    assert client.get(client.flight.get_flight_info(info.descriptor).endpoints[0].ticket).equals(clips)
    assert client.flight.get_schema(command(table=table, columns=["id"])).schema.names == ["id"]
    assert {"commit", "describe", "versions"} <= {a.type for a in client.flight.list_actions()}


def test_parallel_workers_publish_one_version_once(client, table, clips):
    def work(endpoint):
        worker = Client(client.address)
        rows = worker.get(endpoint.ticket)
        rows = rows.append_column("v2", vectors(rows["_row_id"].to_numpy()))
        return worker.backfill(table, rows, 1, inputs=["caption"], producer="m", stage=True)["upload"]

    with ThreadPoolExecutor(4) as pool:
        uploads = list(
            pool.map(work, client.plan(table=table, columns=["_row_id", "caption"], partitions=4).endpoints)
        )
    assert "v2" not in client.read(table=table, limit=0).column_names
    assert {u["upload"] for u in client.action("uploads", table=table)["uploads"]} == set(uploads)
    for _ in range(2):
        assert client.action("commit", table=table, uploads=uploads) == {"version": 2, "rows": ROWS}
    assert client.read(table=table)["v2"].equals(clips["embedding"])
    log = client.action("versions", table=table)["versions"]
    assert [(e["operation"], e.get("columns")) for e in log] == [("append", None), ("backfill", ["v2"])]


def test_a_put_with_an_id_has_one_effect(client, table, clips, files, refused):
    first = client.append(table, clips, id="job-1")
    before = files()
    assert client.append(table, clips, id="job-1") == first
    assert files() == before
    with refused("INVALID_ARGUMENT", "already used for a different request"):
        client.append(table, clips.slice(1), id="job-1")
    client.action("alter", table=table, drop=["caption"])
    with refused("ALREADY_EXISTS", "already committed, in version 2"):
        client.append(table, clips, id="job-1")


def test_a_writer_that_crashes_commits_nothing(client, table, clips, files, refused):
    before = files()
    writer, _ = client.flight.do_put(command(table=table, mode="append", expect_rows=ROWS), clips.schema)
    writer.write_table(clips.slice(0, 10))
    with refused("INVALID_ARGUMENT", "10 rows arrived, but expect_rows is 5000"):
        writer.close()
    assert files() == before


def test_metadata_messages_and_compression_are_accepted(client, table, clips):
    options = flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(compression="zstd"))
    writer, _ = client.flight.do_put(
        command(table=table, mode="append", expect_rows=ROWS), clips.schema, options
    )
    with writer:
        writer.write_metadata(pa.py_buffer(b"note"))
        writer.write_table(clips)
    assert client.read(table=table).equals(pa.concat_tables([clips, clips]))


def test_a_table_of_almost_2_gib_in_one_message(client, table):
    rows = 690_000
    values = np.arange(rows * 768, dtype=np.uint32).view(np.float32)
    data = pa.table({"v": pa.FixedSizeListArray.from_arrays(values, 768)})
    writer, _ = client.flight.do_put(command(table=table, mode="append", expect_rows=rows), data.schema)
    with writer:
        writer.write_table(data)
    assert client.read(table=table, rows=[0, rows - 1]).equals(data.take([0, rows - 1]))
    client.action("drop", table=table)
    client.action("gc", table=table, retain_seconds=0)


def test_batches_are_small_and_aligned(client, table):
    client.append(table, pa.table({"text": ["x" * 300_000] * 40 + ["y"] * 20_000}))
    for batch in client.flight.do_get(flight.Ticket(json.dumps({"table": table}))).to_reader():
        assert batch.nbytes < 4 << 20
        # A client leaves a message of one network frame wherever it landed.
        assert batch.nbytes < 20_000 or batch["text"].buffers()[1].address % 8 == 0


BAD_READS = [
    ({"columns": ["captoin"]}, "INVALID_ARGUMENT", 'unknown column "captoin"'),
    ({"columns": ["Caption"]}, "INVALID_ARGUMENT", 'did you mean "caption"'),
    ({"columns": "caption"}, "INVALID_ARGUMENT", 'field "columns" must be a list'),
    ({"colums": []}, "INVALID_ARGUMENT", 'unknown field "colums"'),
    ({"filter": "id >"}, "INVALID_ARGUMENT", "position"),
    ({"filter": "nope = 1"}, "INVALID_ARGUMENT", "nope"),
    ({"rows": [5000]}, "NOT_FOUND", "row 5000 was never issued"),
    ({"rows": [1.5]}, "INVALID_ARGUMENT", "1.5 is not a row ID"),
    ({"rows": [None]}, "INVALID_ARGUMENT", "null is not a row ID"),
    ({"rows": [1], "ranges": [[0, 2]]}, "INVALID_ARGUMENT", "cannot also have ranges"),
    ({"keys": [1]}, "INVALID_ARGUMENT", "has no primary key"),
    ({"ranges": [[5, 1]]}, "INVALID_ARGUMENT", "range [5, 1]"),
    ({"ranges": [[5]]}, "INVALID_ARGUMENT", "must be a list of 2"),
    ({"limit": -1}, "INVALID_ARGUMENT", "limit"),
    ({"partitions": 0}, "INVALID_ARGUMENT", "partitions"),
    ({"version": 2}, "NOT_FOUND", "version 2 does not exist"),
    ({"version": 0}, "INVALID_ARGUMENT", "0 is not a version"),
    ({"version": "1"}, "INVALID_ARGUMENT", "without quotes"),
    ({"version": "train"}, "NOT_FOUND", 'tagged "train"'),
    ({"as_of": "yesterday"}, "INVALID_ARGUMENT", "a time with a zone"),
    ({"table": "nope"}, "NOT_FOUND", 'table "nope" does not exist'),
    *(({"table": name}, "INVALID_ARGUMENT", "table name") for name in ["../x", "a/b", "..", "/etc", "a\0"]),
]


@pytest.mark.parametrize(("request_", "code", "text"), BAD_READS, ids=str)
def test_bad_reads(client, table, clips, refused, request_, code, text):
    for call in (client.read, client.plan):
        with refused(code, text):
            call(**{"table": table, **request_})


@pytest.mark.parametrize(
    "ticket", [b"", b"clips", b"[]", b'{"table": "a"} x', b"\xff", b"[" * 100_000], ids=len
)
def test_malformed_tickets(client, refused, ticket):
    with refused("INVALID_ARGUMENT", "malformed request"):
        client.get(flight.Ticket(ticket))


APPEND = {"mode": "append"}
BACKFILL = {"mode": "backfill", "read_version": 1}
BAD_PUTS = [
    ({"nope": [1]}, APPEND, "INVALID_ARGUMENT", 'unknown column "nope"'),
    ({"id": ["x"]}, APPEND, "INVALID_ARGUMENT", 'column "id"'),
    ({"id": [1.5]}, APPEND, "INVALID_ARGUMENT", 'column "id", row 0'),
    ({"embedding": [[0.0] * 64, [0.0] * 63]}, APPEND, "INVALID_ARGUMENT", 'column "embedding", row 1'),
    ({"embedding": vectors([1], 32)}, APPEND, "INVALID_ARGUMENT", 'column "embedding"'),
    ({"_row_id": [1], "id": [1]}, APPEND, "INVALID_ARGUMENT", "does not take _row_id"),
    ({"caption": pa.array([b"\xff"]).view(pa.string())}, APPEND, "INVALID_ARGUMENT", "utf8"),
    ({"id": [1]}, {**APPEND, "expect_rows": None}, "INVALID_ARGUMENT", 'a put needs "expect_rows"'),
    ({"id": [1, 2]}, {**APPEND, "expect_rows": 1}, "INVALID_ARGUMENT", "more rows arrived"),
    ({"id": [1]}, {**APPEND, "format": "orc"}, "UNIMPLEMENTED", '"orc"'),
    ({"id": [1]}, {"mode": "insert"}, "INVALID_ARGUMENT", 'mode "insert"'),
    ({"id": [1]}, {"mode": "upsert"}, "INVALID_ARGUMENT", "needs a primary key"),
    ({"id": [1]}, {"mode": "overwrite"}, "INVALID_ARGUMENT", 'would drop column "caption"'),
    ({"id": [1]}, {**APPEND, "table": "../escape"}, "INVALID_ARGUMENT", "table name"),
    ({"_row_id": [1], "x": [1]}, {"mode": "backfill"}, "INVALID_ARGUMENT", "needs read_version"),
    ({"_row_id": [1], "x": [1]}, {**BACKFILL, "read_version": 9}, "NOT_FOUND", "version 9"),
    ({"_row_id": [1], "x": [1]}, {**BACKFILL, "inputs": ["nope"]}, "INVALID_ARGUMENT", '"nope"'),
    ({"_row_id": [5000], "x": [1]}, BACKFILL, "INVALID_ARGUMENT", "_row_id 5000 was never issued"),
    ({"_row_id": [3, 1, 3], "x": [1, 2, 3]}, BACKFILL, "INVALID_ARGUMENT", "_row_id 3 appears twice"),
    ({"_row_id": [1, None], "x": [1, 2]}, BACKFILL, "INVALID_ARGUMENT", "_row_id is null in row 1"),
    ({"_row_id": [1], "ID": [1]}, BACKFILL, "INVALID_ARGUMENT", "differ only in case"),
    ({"_row_id": [1]}, BACKFILL, "INVALID_ARGUMENT", "no column to write"),
    ({"x": [1]}, BACKFILL, "INVALID_ARGUMENT", "needs a _row_id column"),
]


@pytest.mark.parametrize(("columns", "put", "code", "text"), BAD_PUTS, ids=[case[3] for case in BAD_PUTS])
def test_bad_puts_change_nothing(client, store, table, clips, files, refused, columns, put, code, text):
    before = files()
    with refused(code, text):
        client.put(pa.table(columns), **{"table": table, **put})
    assert files() == before
    assert not list((store / ".tmp").iterdir())
    assert not (store.parent / "escape").exists()
