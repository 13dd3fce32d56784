"""The command line, against a server and directly on a store."""

import json
import shlex
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from client import FLIGHTSRV


@pytest.fixture(params=["server", "store"])
def run(request, client, store, table, tmp_path):
    where = ["--server", client.address] if request.param == "server" else ["--store", store]

    def run(line, status=0, text=True):
        verb, *rest = shlex.split(line)
        names = [] if verb == "tables" else [table]
        done = subprocess.run(
            [FLIGHTSRV, verb, *names, *rest, *where], cwd=tmp_path, capture_output=True, text=text
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    clips = {"id": [1, 2, 3], "caption": ["a", "b\n\x1b[31m", None], "v": [[0.5] * 8] * 3}
    pq.write_table(pa.table(clips), tmp_path / "clips.parquet")
    fixes = pa.table({"id": [3, 1], "caption": ["c", "x"]})
    for name, open_writer in [("fixes.arrow", pa.ipc.new_file), ("fixes.arrows", pa.ipc.new_stream)]:
        with open_writer(tmp_path / name, fixes.schema) as writer:
            writer.write_table(fixes, max_chunksize=1)
    assert run("put clips.parquet --primary-key id --producer m1") == "version 1: wrote 3 rows\n"
    return run


def rows(output):
    return [line.split() for line in output.splitlines()]


def test_looking(run, table):
    assert [table, "1", "3", "3"] in rows(run("tables"))
    assert ["v", "list<float64>", "v", "0", "0", "m1", "(3)"] in rows(run("describe"))
    assert json.loads(run("describe --json"))["primary_key"] == ["id"]
    assert rows(run("log"))[1][2:4] == ["append", "3"]
    assert run("head -n 2").splitlines() == [
        "id  caption      v",
        "1   a            [0.5, 0.5, 0.5, … 8 in all]",
        "2   b\\n\\x1b[31m  [0.5, 0.5, 0.5, … 8 in all]",
    ]
    assert json.loads(run("read --keys [3] --columns id,caption --json")) == {"id": 3, "caption": None}
    assert pa.ipc.open_stream(run("read --rows 2,0 --arrow", text=False)).read_all()["id"].to_pylist() == [
        3,
        1,
    ]
    assert rows(run("read --ranges [[1,2]] --columns id")) == [["id"], ["2"]]
    assert rows(run("read --pending caption --columns id")) == [["id"], ["3"]]


def test_changing(run):
    assert run("tag first") == "version 2\n"
    assert (
        run("put fixes.arrow --mode backfill --read-version 1 --lineage '{\"caption\": {}}'")
        == "version 3: wrote 2 rows\n"
    )
    upload = json.loads(run("put fixes.arrows --mode backfill --read-version 1 --stage --json"))["upload"]
    assert upload in run("uploads")
    assert "someone else wrote" in run(f"commit {upload}", status=1)
    assert run(f"commit {upload} --on-conflict overwrite") == "version 4: wrote 2 rows\n"
    assert run("delete --filter 'id = 2'") == "version 5: deleted 1 row\n"
    assert [row[1] for row in rows(run("read --since first"))] == ["_change", "update", "delete", "update"]
    run("alter --add n=int8 --rename caption=text --drop v --widen n=int64")
    assert rows(run("read")) == [["id", "text", "n"], ["1", "x", "null"], ["3", "c", "null"]]
    assert "retired 4 files" in run("compact")
    assert run("gc --retain 1.5d").startswith("deleted 0 versions")
    assert run("gc --retain 0s --dry-run").startswith("would delete")
    assert run("gc --retain 0s").startswith("deleted")
    assert run("drop").endswith("dropped 2 rows\n")
    assert run("restore --version first").endswith("restored 3 rows\n")
    assert run("verify").startswith("checked")


def test_errors_name_their_cause(run):
    assert 'unknown column "nope"' in run("head --columns nope", status=1)
    assert "no such file" in run("put none.parquet", status=1)
    assert "usage: flightsrv put TABLE FILE" in run("put", status=1)
    assert "id = 1 is already in the table" in run("put clips.parquet", status=1)


def test_serving_beyond_loopback_takes_an_explicit_choice(tmp_path):
    command = [FLIGHTSRV, "serve", "--store", tmp_path, "--listen", ":0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=10)
    assert done.returncode == 1
    assert "--allow-unauthenticated" in done.stderr
