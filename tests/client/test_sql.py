"""Queries over Flight SQL, through the ADBC driver."""

import subprocess
import sys
import threading
import time
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from adbc import Sql, fails
from faults import ROOT, SharedServer, clips

ENDLESS = "SELECT max(hash(range)) FROM range(1_000_000_000_000)"


@pytest.fixture
def c(client, table):
    client.append(table, clips(10), primary_key=["id"])
    return table


@pytest.mark.parametrize(
    ("query", "direct", "rows"),
    [
        ("SELECT id FROM {} LIMIT 2", True, [(0,), (1,)]),
        ("select ID a, x.id, _row_id from grebe.main.{} x where x.id = 3;", True, [(3, 3, 3)]),
        ("FROM {} WHERE caption LIKE '%7' -- why", True, [(7, "clip 7", [7.0] * 4)]),
        ("SELECT count(*) FROM {}", True, [(10,)]),
        ("SELECT count(*) n FROM {} WHERE id IS DISTINCT FROM 2", True, [(9,)]),
        ("SELECT id FROM {} LIMIT 0", True, []),
        ("SELECT id FROM {} LIMIT 1 OFFSET 8", False, [(8,)]),
        ("SELECT id FROM {} WHERE regexp_matches(caption, '[45]')", False, [(4,), (5,)]),
        ("SELECT id FROM {} WHERE id = 1 UNION ALL SELECT 5", False, [(1,), (5,)]),
        ("SELECT id AS n FROM {} WHERE n = 2", False, [(2,)]),
        ("SELECT main.{0}.id, current_schema() FROM grebe.main.{0} WHERE id = 1", False, [(1, "main")]),
        ("SELECT max(_row_id) FROM grebe.with_row_id.{}", False, [(9,)]),
        ("SELECT null FROM {} LIMIT 1", False, [(None,)]),
        ("SELECT sum(id) OVER (ORDER BY id) FROM {} QUALIFY id = 4", False, [(10,)]),
    ],
)
def test_each_query_takes_its_route(sql, c, query, direct, rows):
    assert sql(query.format(c)) == rows
    assert sql.is_direct(query.format(c)) == direct


def test_row_ids_are_there_only_when_asked_for(sql, c):
    own = ["id", "caption", "vector"]
    for query, names in [
        (f"SELECT * FROM {c} WHERE _row_id > 1 ORDER BY 1", own),
        (f"SELECT _row_id, * EXCLUDE (vector) FROM {c} ORDER BY 1", ["_row_id", "id", "caption"]),
        (f"SELECT a.*, b._row_id FROM {c} a JOIN {c} b USING (id)", [*own, "_row_id"]),
        (f"WITH x AS (SELECT _row_id, * FROM {c}) FROM x", ["_row_id", *own]),
        (f"WITH {c} AS (SELECT id FROM {c} WHERE _row_id = 1) FROM {c}", ["id"]),
        (f"SELECT l.* FROM {c} a, LATERAL (SELECT a.*) l WHERE a._row_id = 1", own),
        (f"SELECT DISTINCT ON (COLUMNS(*)) #1 FROM {c} WHERE _row_id > 1", ["id"]),
        (f"FROM with_row_id.{c}", ["_row_id", *own]),
        (f"FROM with_row_id.{c} ORDER BY _row_id", ["_row_id", *own]),
    ]:
        assert sql.table(query).column_names == names, query


def test_a_version_is_a_table_name(client, sql, c):
    client.action("tag", table=c, name="train-v1")
    then = datetime.now(UTC).isoformat()
    sql.run(f"DELETE FROM {c} WHERE id >= 4")
    for version in (1, "train-v1", then):
        assert sql(f'SELECT count(*) FROM "{c}@{version}"') == [(10,)]
        assert sql(f'SELECT min(id) FROM "{c}@{version}" ANTI JOIN {c} USING (id)') == [(4,)]
    assert sql.table(f'SELECT sum(id) FROM "{c}@1"').schema.metadata[b"grebe.version"] == b"1"
    for name, cause in [
        (f"{c}@9", "does not exist"),
        (f"{c}@x", "no version is tagged"),
        (f"{c}@0", "from 1 up"),
    ]:
        with fails(cause):
            sql(f'FROM "{name}"')
    with fails("put the version in the table's name"):
        sql(f"FROM {c} AT (VERSION => 1)")
    with fails("cannot be written"):
        sql.run(f'DELETE FROM "{c}@1"')


def test_a_plan_keeps_its_versions_on_any_server(store, sql, c):
    with sql.connection.cursor() as cursor:
        plans = [cursor.adbc_execute_partitions(f"SELECT {what} FROM {c}")[0] for what in ("id", "sum(id)")]
    sql.run(f"DELETE FROM {c}")
    with SharedServer(store) as other, Sql(other.url) as there, there.connection.cursor() as cursor:
        for (partition,), want in zip(plans, (list(range(10)), [45]), strict=True):
            cursor.adbc_read_partition(partition)
            assert cursor.fetch_arrow_table()[0].to_pylist() == want


def test_a_scan_splits_as_asked(client, c):
    header = {"adbc.flight.sql.rpc.call_header.grebe-partitions": "3"}
    with Sql(client.address, **header) as sql, sql.connection.cursor() as cursor:
        assert len(cursor.adbc_execute_partitions(f"FROM {c}")[0]) == 3
        assert sql(f"SELECT id FROM {c} WHERE id <> 4") == [(i,) for i in range(10) if i != 4]


@pytest.mark.parametrize("tail", ["", " ORDER BY 1"])
def test_parameters_stay_values(client, sql, table, tail):
    texts = ["x' OR '1'='1", "'; DROP TABLE t; --", "a\0b", "$1 ?", "\\'", "🦆", ""]
    columns = {
        "text": texts,
        "blob": [t.encode() for t in texts],
        "number": [-(2**63), -1, 0, 1, 2**53, 2**53 + 1, 2**63 - 1],
        "real": [float("nan"), float("inf"), -1e-300, 0.1, 1 / 3, 5e-324, 1e300],
        "price": [Decimal(f"{n}2345678901234567890.123") for n in range(-3, 4)],
        "day": [date(year, 1, 1) for year in (1, 1500, 1969, 1970, 2024, 2025, 9999)],
        "time": [datetime(2024, 1, 1, microsecond=n, tzinfo=UTC) for n in range(7)],
        "vector": [[float(n)] for n in range(7)],
    }
    client.append(table, pa.table({"id": range(7), **columns}))
    for name, values in columns.items():
        query = f'SELECT id FROM {table} WHERE "{name}" = ?{tail} LIMIT ?'
        for i, value in enumerate(values):
            assert sql(query, value, 5) == [(i,)], value
        assert sql(query, None, 5) == []
        assert sql.is_direct(query, values[3], 5) == (not tail and name != "vector")
    assert sql(f"SELECT id FROM {table} WHERE id > $low AND id < $High + $LOW{tail}", 2, 2) == [(3,)]
    assert sql(f"SELECT id FROM {table} WHERE id > $2 AND id < $1{tail}", 4, 2) == [(3,)]
    with fails("2 parameters, but 1 values"):
        sql(f"FROM {table} WHERE id = ? OR id = ?{tail}", 1)


def test_every_type_is_readable_on_both_routes(client, sql, table):
    half = pa.FixedSizeListArray.from_arrays(np.arange(6, dtype="f2"), 2)
    rows = pa.table(
        {
            "half": half,
            "nested": pa.StructArray.from_arrays([half], ["h"]),
            "kind": pa.array(["a", None, "a"]).dictionary_encode(),
            "view": pa.array(["x" * 20, None, ""], pa.string_view()),
            "nothing": pa.nulls(3),
            "huge": pa.array([1, 2, None], pa.decimal256(50, 0)),
        }
    )
    client.append(table, rows)
    assert sql.table(f"FROM {table}").to_pylist() == rows.to_pylist()
    through = sql.table(f"SELECT * EXCLUDE (huge) FROM {table}")
    assert through.to_pylist() == rows.drop_columns("huge").to_pylist()
    for schema in (through.schema, sql.connection.adbc_get_table_schema(table)):
        assert schema.field("half").type.value_type == pa.float32()
        assert schema.field("kind").type == pa.string()
    with fails('column "huge" is decimal256(50, 0), which DuckDB lacks'):
        sql(f"SELECT max(huge) FROM {table}")


def test_long_results_keep_their_order_and_fit_the_driver(client, sql, table):
    n = 300_000
    ids = pa.array(range(n))
    client.append(
        table,
        pa.table({"id": ids, "s": pa.StructArray.from_arrays([ids], ["a"]), "text": ids.cast("string")}),
    )
    for query in (f"SELECT id, s, text FROM {table}", f"SELECT id + 0, s, text FROM {table}"):
        result = sql.table(query)
        assert result[0].combine_chunks() == result[1].combine_chunks().field("a") == ids
    assert (
        sql.table("SELECT repeat('x', 20000 + range) FROM range(2000)").num_rows == 2000
    )  # 40 MB in one chunk


def test_nothing_lies_under_a_null(sql):
    values = sql.table("SELECT nullif(range + 7, range + 7), {'a': nullif(range, range)} FROM range(5000)")
    for column in values.columns:
        assert not any(any(chunk.buffers()[-1].to_pybytes()[: 8 * len(chunk)]) for chunk in column.chunks)


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("SELECT id\nFROM {}\nWHERE 'é' = = 2", "(at line 3, column 13)\nWHERE 'é' = = 2\n            ^"),
        ("  SELECT nope FROM {}", "(at line 1, column 10)"),
        ("SELECT 'open", "unterminated ' quote (at line 1, column 8)"),
        ("UPDATE {}\nSET caption = 'a' 'b' c", "(at line 2, column 19)"),
        ("UPDATE {}\nSET caption 'a'", "expected =, found 'a' (at line 2, column 13)"),
        ("INSERT INTO {}\nSELECT 1, FROM WHERE", "(at line 2, column 16)"),
        ("CREATE TABLE x (\na INT,\nb BOGUS)", "(at line 3, column 3)"),
        ("SELECT 1; SELECT 2", "one statement at a time (at line 1, column 11)"),
    ],
)
def test_an_error_points_at_its_place(sql, c, query, place):
    with fails(place):
        sql(query.format(c))


def test_only_what_is_needed_is_read(meter):
    with Sql(meter.address) as sql:

        def read(query):
            return meter.cost(lambda: sql(query))[1]

        scalars = read("SELECT id % 7, avg(score) FROM wide WHERE score > 5 GROUP BY 1")
        assert 0 < scalars < 2 << 20
        assert read("SELECT count(*) FROM wide") == read("SELECT count(*), 1 FROM wide") == 0
        for condition in (
            "id BETWEEN 10 AND 20",
            "id IN (1, 5)",
            "score < 9 OR id = 11",
            "caption = 'clip 3'",
        ):
            assert read(f"SELECT max(vector[1]) FROM wide WHERE {condition}") < 4 << 20, condition
        assert read("SELECT vector[1] FROM wide LIMIT 3") < 16e6


def test_a_query_can_be_cancelled(meter):
    with Sql(meter.address) as sql, sql.connection.cursor() as cursor:
        threading.Timer(0.3, cursor.adbc_cancel).start()

        def run():
            with pytest.raises(Exception, match=r"(?i)cancel"):
                cursor.execute(ENDLESS)
                cursor.fetchall()

        start = time.monotonic()
        meter.cost(run)  # It waits until the server has no call.
        assert time.monotonic() - start < 20


def test_limits_on_time_and_memory_leave_the_server_whole(tmp_path):
    with SharedServer(tmp_path, "--sql-timeout=300ms") as server, Sql(server.url) as sql:
        with fails("has run for 300ms"):
            sql(ENDLESS)
        assert sql("SELECT 1 + 1") == [(2,)]
    with SharedServer(tmp_path, "--memory=512MiB", "--sql-memory=64MiB") as server, Sql(server.url) as sql:
        for greedy in (
            "SELECT list(range) FROM range(1_000_000_000)",
            "SELECT len(repeat('x', 4_000_000_000))",
            "SELECT len(range(2_000_000_000))",
            "SELECT max(len(repeat('xxxxxxxx', 1_000_000 + range))) FROM range(2048)",
        ):
            with fails("more than the memory that is free for SQL"):
                sql(greedy)
        assert sql("SELECT 1 + 1") == [(2,)]


def test_the_example(client):
    out = subprocess.check_output(
        [sys.executable, ROOT / "examples/duckdb/flight_sql.py", client.address], text=True
    )
    assert out == "long clips by site: [('a', 1), ('b', 1)]\ndeleted since the load: [(1,)]\n"


def test_a_repeated_query_follows_its_table(sql, c):
    query = f"SELECT * FROM {c} WHERE id % 2 = 0 AND id > 1"
    assert [row[0] for row in sql(query)] == [2, 4, 6, 8]
    sql.run(f"ALTER TABLE {c} DROP vector")
    sql.run(f"DELETE FROM {c} WHERE id = 4")
    assert sql(query) == [(i, f"clip {i}") for i in (2, 6, 8)]


def test_search_is_a_table_function(client, sql, c):
    near = f"SELECT id, _distance FROM search('{c}', VECTOR := ?, k := ?, filter := 'id <> 3')"
    assert sql(near, [3.25] * 4, 2) == sql(near, "[3.25, 3.25, 3.25, 3.25]", 2) == [(4, 2.25), (2, 6.25)]
    assert sql(f"{near} WHERE id < 4", [3.25] * 4, 2) == [(2, 6.25)]
    assert sql(f"SELECT id FROM search('{c}', caption := '7')") == [(7,)]
    hybrid = {
        "vector": {"column": "vector", "query": [1] * 4, "weight": 2},
        "text": {"column": "caption", "query": "7"},
    }
    want = client.read(table=c, columns=["_row_id", "id", "caption", "vector"], search=hybrid)
    got = sql.table(
        f"FROM search('{c}', caption := '7', v := {{'column': 'vector', query: [1, 1, 1, 1], weight: 2}})"
    )
    assert got.to_pylist() == want.to_pylist()
    batch = f"search('{c}@1', vector := {{queries: [[0, 0, 0, 0], [9, 9, 9, 9]]}}, k := 3)"
    sql.run(f"DELETE FROM {c} WHERE id = 9")
    assert sql(f"SELECT _query, sum(id) FROM {batch} JOIN {c} USING (id) GROUP BY 1 ORDER BY 1") == [
        (0, 3),
        (1, 15),
    ]
    for arguments, cause in [
        ("vector := [1, 2]", "dimension"),
        ("vector := [1, 2, 3, 'nan'::FLOAT]", "NaN"),
        ("vector := NULL", "query"),
        ("vectr := [1]", 'no column "vectr"'),
        ("k := 3", "needs a column"),
        ("caption := {query: 'a', mode: 'all'}", "unknown field"),
    ]:
        with fails(cause):
            sql(f"FROM search('{c}', {arguments})")


def test_a_query_may_bind_only_with_its_values(sql, c):
    assert sql(f"SELECT quantile_disc(id, ?), year(?) FROM {c}", 0.5, date(2024, 1, 1)) == [(4, 2024)]


def test_a_long_list(sql, c):
    assert sql(f"SELECT sum(id) FROM {c} WHERE id IN {tuple(range(0, 60_000, 3))}") == [(18,)]


@pytest.mark.parametrize("value", ["1::UHUGEINT", "'12:00:00+02'::TIMETZ", "[123::BIGNUM]", "'101'::BIT"])
def test_a_type_that_arrow_lacks_is_refused(sql, value):
    with fails("which Arrow lacks"):
        sql(f"SELECT {value}")
    assert sql(f"SELECT ({value})::VARCHAR IS NULL") == [(False,)]
