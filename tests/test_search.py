"""Search and indexes on the wire, against NumPy, and from the command line."""

import base64
import json
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from client import FLIGHTSRV, serve
from pyarrow import flight

ROWS, DIM = 3000, 24


def column(matrix):
    return pa.FixedSizeListArray.from_arrays(matrix.reshape(-1), matrix.shape[1])


def random(dtype, rows=ROWS, seed=0):
    values = np.random.default_rng(seed).standard_normal((rows, DIM))
    return (values if np.dtype(dtype).kind == "f" else (values * 30).astype(int)).astype(dtype)


def distances(metric, rows, query):
    if metric == "hamming":
        return np.unpackbits(rows ^ query, axis=1).sum(axis=1)
    rows, query = rows.astype(np.float64), query.astype(np.float64)
    if metric == "l2":
        return ((rows - query) ** 2).sum(axis=1)
    if metric == "dot":
        return -rows @ query
    return 1 - rows @ query / np.linalg.norm(rows, axis=1) / np.linalg.norm(query)


@pytest.fixture
def vectors(client, table):
    rows = random(np.float32)
    client.append(table, pa.table({"id": np.arange(ROWS), "v": column(rows)}))
    return rows


@pytest.mark.parametrize(
    ("dtype", "metric"),
    [(t, m) for t in ["float16", "float32", "float64", "int8"] for m in ["l2", "cosine", "dot"]]
    + [("uint8", "hamming")],
)
def test_distances_match_numpy_with_and_without_an_index(client, table, dtype, metric):
    rows, queries = random(dtype), random(dtype, 20, seed=1)
    client.append(table, pa.table({"id": np.arange(ROWS), "v": column(rows)}))
    truth = np.array([distances(metric, rows, query) for query in queries])
    truth = np.where(np.arange(ROWS) % 3 > 0, truth, np.inf)
    best = np.sort(truth, axis=1)[:, :10]

    def search(**options):
        request = {"k": 10, "vector": {"column": "v", "queries": queries.tolist(), **options}}
        found = client.read(table=table, columns=["id"], filter="id % 3 > 0", search=request)
        assert found.column_names == ["id", "_distance", "_query"]
        assert found["_query"].to_pylist() == np.repeat(range(20), 10).tolist()
        got = found["_distance"].to_numpy()
        np.testing.assert_allclose(got, truth[found["_query"], found["id"]], rtol=1e-4, atol=1e-5)
        return got.reshape(20, 10), found.schema.metadata[b"grebe.unindexed"]

    exact, unindexed = search(metric=metric)
    np.testing.assert_allclose(exact, best, rtol=1e-4, atol=1e-5)
    assert unindexed == b"3000"
    for kind in ["ivf", "hnsw"]:
        client.action("index", table=table, column="v", type=kind, metric=metric)
        approximate, unindexed = search()
        assert (approximate <= exact[:, -1:]).mean() >= 0.9
        assert unindexed == b"0"


def test_multi_vectors_rank_by_maxsim(client, table):
    documents = [random(np.float32, 1 + i % 5, seed=i) for i in range(50)]
    client.append(table, pa.table({"v": [d.tolist() for d in documents]}))
    query = random(np.float32, 3, seed=99)
    truth = np.array([-(query @ d.T).max(axis=1).sum() for d in documents])
    search = {"k": 5, "vector": {"column": "v", "query": query.tolist(), "metric": "dot"}}
    found = client.read(table=table, columns=["_row_id"], search=search)
    assert found["_row_id"].to_pylist() == np.argsort(truth)[:5].tolist()
    np.testing.assert_allclose(found["_distance"], np.sort(truth)[:5], rtol=1e-4)


def test_a_plan_pins_a_search(client, table, vectors):
    packed = base64.b64encode(vectors[7].tobytes()).decode()
    info = client.plan(table=table, partitions=4, search={"k": 1, "vector": {"column": "v", "query": packed}})
    client.action("delete", table=table, rows=[7])
    (endpoint,) = info.endpoints
    found = client.get(endpoint.ticket)
    assert found.schema.equals(info.schema, check_metadata=True)
    assert found.to_pylist() == [{"id": 7, "v": vectors[7].tolist(), "_distance": 0}]


def test_results_can_be_stored_without_their_counts(client, table, vectors):
    search = {"vector": {"column": "v", "query": vectors[0].tolist()}}
    client.append(table + "2", client.read(table=table, search=search).drop_columns("_distance"))
    assert client.read(table=table + "2", search=search).schema.metadata[b"grebe.unindexed"] == b"10"


@pytest.mark.parametrize(
    ("part", "text"),
    [
        ({"query": [1, 2]}, "the query has 2 dimensions, but the column has 24"),
        ({"query": [float("nan")] * DIM}, "holds NaN"),
        ({"query": [0, float("-inf")]}, "Infinity"),
        ({"query": base64.b64encode(np.full(DIM, np.nan, "<f4")).decode()}, "holds NaN at position 0"),
        ({"query": [1, None]}, "holds null at position 1"),
        ({"query": "AAA="}, "base64 of float32s"),
        ({"query": [[1] * DIM] * 2}, "the query has 2 vectors"),
        ({"query": []}, "the query is empty"),
        ({}, "either query or queries"),
        ({"query": [1] * DIM, "weight": 0}, "must be positive"),
        ({"query": [1] * DIM, "effort": 0}, "must be positive"),
        ({"query": [1] * DIM, "nprobes": 3}, "search.vector.nprobes"),
    ],
)
def test_bad_queries_are_refused_by_name(client, table, vectors, refused, part, text):
    with refused("INVALID_ARGUMENT", text):
        client.read(table=table, search={"vector": {"column": "v", **part}})


def test_a_build_reports_its_progress_if_asked(client, table, vectors):
    request = json.dumps({"table": table, "column": "v", "progress": True}).encode()
    results = client.flight.do_action(flight.Action("index", request))
    *progress, last = (json.loads(result.body.to_pybytes()) for result in results)
    done = [step["done"] for step in progress]
    assert done == sorted(set(done))
    assert (done[-1], last["rows"], last["type"]) == (1, ROWS, "ivf")
    entry = client.action("versions", table=table)["versions"][-1]
    assert (entry["operation"], entry["rows"], entry["bytes"]) == ("index", ROWS, last["bytes_written"])


def test_a_tag_waits_for_the_server_to_index(tmp_path):
    with serve(tmp_path, "--index-interval", "50ms") as (client, _):
        client.append("t", pa.table({"v": column(random(np.float32))}))
        client.action("index", table="t", column="v")
        new = random(np.float32, 10, seed=1)
        client.append("t", pa.table({"v": column(new)}))
        client.action("tag", table="t", name="serving", indexed=["v"], wait_seconds=30)
        search = {"k": 1, "vector": {"column": "v", "query": new[3].tolist()}}
        found = client.read(table="t", version="serving", columns=["_row_id"], search=search)
        assert (found["_row_id"].to_pylist(), found.schema.metadata[b"grebe.unindexed"]) == ([ROWS + 3], b"0")


def test_the_command_line(client, table, vectors):
    def run(verb, *arguments, status=0):
        command = [FLIGHTSRV, verb, table, *arguments, "--server", client.address]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return [line.split() for line in done.stdout.splitlines()], done.stderr

    search = ["search", "--vector", f"v={vectors[7].tolist()}", "-k", "1", "--columns", "id"]
    assert run(*search) == ([["id", "_distance"], ["7", "0"]], "unindexed rows: 3000\n")
    assert "has no index" in run("promote", "serving", "--indexed", "v", status=1)[1]
    assert run("index", "v", "--params", '{"recall": 0.99}')[0][0][2:5] == ["indexed", "3,000", "rows"]
    assert run("indexes")[0][1][:6] == ["v", "ivf", "l2", "3,000", "0", "1"]
    run("promote", "serving", "--indexed", "v")
    run("index", "v", "--drop")
    assert run(*search, "--version", "serving")[1] == ""
    assert "unknown metric" in run(*search, "--with", '{"metric": "x"}', status=1)[1]
