"""Indexes that filters use, and explain."""

import subprocess

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from client import FLIGHTSRV

import grebe

ROWS = 20_000


@pytest.fixture(scope="module")
def clips(client):
    rng = np.random.default_rng(7)
    score = np.where(rng.random(ROWS) < 0.001, np.nan, rng.random(ROWS)).astype("float32")
    data = pa.table({
        "id": range(ROWS),
        "score": pa.array(score, mask=rng.random(ROWS) < 0.001),
        "site": pa.array([f"site{x}" for x in rng.integers(300, size=ROWS)]).dictionary_encode(),
        "made": pa.array(rng.integers(10**9, size=ROWS), pa.timestamp("s", "UTC")),
        "tags": [[f"t{x}" for x in rng.integers(200, size=i % 4)] if i % 99 else None for i in range(ROWS)],
    })  # fmt: skip
    client.append("indexed", data)
    for column, kind in {"score": "sorted", "site": "bitmap", "made": "sorted", "tags": "bitmap"}.items():
        client.action("index", table="indexed", column=column, type=kind)
    return data


@pytest.mark.parametrize(
    "where",
    [
        "score > 1",
        "score BETWEEN 0.5 AND 0.501 OR score IS NULL",
        "NOT (score < 0.001 OR site = 'site1')",
        "site IN ('site1', 'site22', 'none') AND site LIKE 'site22%'",
        "site <> 'site7'",
        "made >= TIMESTAMPTZ '1990-01-01 00:00:00+00' AND made < TIMESTAMPTZ '1990-01-09 12:00:00.5+00'",
        "'t7' IN tags AND NOT list_has_any(tags, ['t8', 't9'])",
        "list_has_all(tags, ['t1', 't1'])",
    ],
)
def test_an_index_alone_finds_what_duckdb_does(client, clips, where):
    # A copy, so that DuckDB filters by its own rules and not Arrow's.
    db = duckdb.connect()
    db.from_arrow(clips).create("copy")
    want = [i for (i,) in db.sql(f"SELECT id FROM copy WHERE {where} ORDER BY id").fetchall()]
    assert client.read(table="indexed", columns=["id"], filter=where)["id"].to_pylist() == want != []
    explained = client.action("explain", table="indexed", filter=where)
    assert (explained["matched"]["rows"], explained["skipped_by_index"]["rows"]) == (
        len(want),
        ROWS - len(want),
    )


def test_explain_from_python_and_the_command_line(client, clips, refused):
    where = "site = 'site7' AND id < 8192"
    with grebe.connect(client.address) as db:
        explained = db.table("indexed").scanner(["id"], filter=where).explain()
    assert explained["indexes"] == [{"column": "site", "type": "bitmap"}]
    found = len(client.read(table="indexed", filter=where))
    assert explained["filtered"]["rows"] == found
    assert 0 < explained["skipped_by_bounds"]["bytes"] < explained["skipped_by_index"]["bytes"]
    command = [FLIGHTSRV, "explain", "indexed", "--filter", where, "--server", client.address]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "uses the bitmap index of site"
    assert lines[4].split()[:2] == ["filtered", str(found)]
    with refused("INVALID_ARGUMENT", "nothing to explain"):
        client.action("explain", table="indexed", rows=[1])
