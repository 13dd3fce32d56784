"""`grebe.attach`. `make test-engines` runs this on DuckDB 1.5 too."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from faults import ROOT, clips, python

import grebe

MB = 10**6


@pytest.fixture
def con():
    with duckdb.connect(config={"threads": 2}) as con:
        yield con


def one(con, query):
    ((value,),) = con.execute(query).fetchall()
    return value


def test_the_example():
    output = subprocess.check_output([sys.executable, ROOT / "examples/duckdb/attach.py"], text=True)
    assert "adds is_long to 10000 rows" in output
    assert 'WHERE is_long: 4500 rows\ngrebe."clips@raw": 10000 rows' in output


def test_every_table_of_an_address_and_later_ones(con, server):
    db = grebe.connect(server.url)
    db.create_table("a.b-c", clips(3))
    assert grebe.attach(con, server.url) == ["a.b-c"]
    db.create_table("select", clips(5))
    db["a.b-c"].add_columns({"extra": "int8"})
    assert grebe.attach(con, server.url) == ["a.b-c", "select"]
    assert one(con.cursor(), 'SELECT count(*) FROM grebe."a.b-c" WHERE extra IS NULL') == 3
    assert one(con, 'SELECT max(id) FROM grebe."select"') == 4
    assert one(con, "SELECT current_database()") == "memory"


def test_a_directory_keeps_its_server(con, tmp_path):
    with grebe.connect(tmp_path) as db:
        db.create_table("clips", clips(3))
    grebe.attach(con, tmp_path, "clips")
    assert one(con, "SELECT sum(id) FROM grebe.clips") == 3


def test_names_stay_names(con, db, table):
    columns = ['a"b', "x.y", "* FROM t; --", "Größe 🦆", "it's", "^a.*$"]
    t = db.create_table(table, {name: [1, 2] for name in columns})
    alias, database = 'o\'dd "x"; --', 'my "db".x'
    grebe.attach(con, {alias: t}, name=database)
    tests = " AND ".join(f"{grebe.identifier(name)} = 2" for name in columns)
    result = con.execute(f"FROM {grebe.identifier(database, alias)} WHERE {tests}")
    assert [column[0] for column in result.description] == columns
    assert result.fetchall() == [(2,) * len(columns)]


def test_values_stay_values(con, db, table):
    texts = ["it's", "a\0b", "\\", "' OR TRUE --", "line\nbreak", "?", "\U0010ffff"]
    grebe.attach(con, {"t": db.create_table(table, {"text": texts, "blob": [t.encode() for t in texts]})})
    for text in texts:
        found = con.execute("SELECT text FROM grebe.t WHERE text = ? AND blob = ?", [text, text.encode()])
        assert found.fetchall() == [(text,)]


def test_long_filters(con, t):
    grebe.attach(con, {"t": t})
    listed, chained = (
        ", ".join(map(str, range(0, 20_000, 2))),
        " OR ".join(f"id = {2 * i}" for i in range(400)),
    )
    for test in (f"id IN ({listed})", chained):
        assert one(con, f"SELECT count(*) FROM grebe.t WHERE {test}") == 50


def test_nothing_of_the_users_is_replaced(con, t):
    con.execute("CREATE TABLE Mine AS SELECT 1; CREATE VIEW seen AS SELECT 2")
    for name in ("mine", "seen"):
        with pytest.raises(grebe.ExistsError, match="your own memory"):
            grebe.attach(con, {"fine": t, name: t}, name="memory")
    with pytest.raises(grebe.ExistsError, match="ignores case"):
        grebe.attach(con, {"a": t, "A": t}, name="memory")
    assert con.execute("SHOW TABLES").fetchall() == [("Mine",), ("seen",)]
    grebe.attach(con, {"mine": t})
    grebe.attach(con, {"fine": t}, name="memory")
    assert con.execute("SELECT (FROM mine), count(*) FROM grebe.mine JOIN fine USING (id)").fetchall() == [
        (1, 100)
    ]


def test_a_database_file_is_left_alone(t, tmp_path):
    path = tmp_path / "own.duckdb"
    duckdb.connect(path).close()
    with duckdb.connect(path, read_only=True) as con:
        with pytest.raises(grebe.ExistsError, match="is stored"):
            grebe.attach(con, t, name="own")
        grebe.attach(con, t)
        assert one(con, f"SELECT count(*) FROM grebe.{t.name}") == 100


def test_closing_a_connection(t, tmp_path):
    path = tmp_path / "own.duckdb"
    con = duckdb.connect(path)
    with con.cursor() as cursor:
        grebe.attach(cursor, {"t": t})
    query = "SELECT count(*) FROM grebe.t WHERE id < 5"
    if duckdb.__version__.startswith("1."):
        with pytest.raises(duckdb.Error, match="is closed: attach it again"):
            one(con, query)
    else:
        assert one(con, query) == 5
    for _ in range(2):
        con.execute("DETACH grebe")
        grebe.attach(con, {"t": t})
        assert one(con, query) == 5
    del con, cursor
    gc.collect()
    subprocess.run(python("import duckdb, sys; duckdb.connect(sys.argv[1])", path), check=True)


def test_bad_sources_are_refused(con, db, t):
    for missing in ("absent", f"{t.name}@9", f"{t.name}@untagged"):
        with pytest.raises(grebe.NotFoundError):
            grebe.attach(con, db, missing)
    for arguments in ([t, "x"], [{"x": 1}], [[t]]):
        with pytest.raises(grebe.InvalidError, match="source"):
            grebe.attach(con, *arguments)


def test_a_transaction_sees_one_version(con, db, t):
    t.tag("first")
    grebe.attach(con, db, [t.name, f"{t.name}@1", f"{t.name}@first"])
    count = f"SELECT count(*) FROM grebe.{t.name}"
    con.execute(f"PREPARE counted AS {count}")
    t.append(clips(1, 100))
    con.begin()
    assert one(con, count) == 101
    t.append(clips(1, 101))
    assert (one(con.cursor(), count), one(con, count)) == (102, 101)
    con.commit()
    assert one(con, "EXECUTE counted") == 102
    t.tag("first", replace=True)
    assert [one(con, f'SELECT count(*) FROM grebe."{t.name}@{v}"') for v in (1, "first")] == [100, 100]


def test_self_joins_agree_while_the_table_changes(con, t):
    grebe.attach(con, {"t": t})
    done = threading.Event()

    def query(_):
        cursor, seen = con.cursor(), set()
        while not done.is_set():
            both = "SELECT count(a.id), count(b.id) FROM grebe.t a FULL JOIN grebe.t b USING (caption)"
            seen.update(cursor.execute(both).fetchall())
        return seen

    with ThreadPoolExecutor() as pool:
        readers = pool.map(query, range(2))
        try:
            for i in range(100, 160):
                t.append(clips(1, i))
        finally:
            done.set()
    seen = set().union(*readers)
    assert len(seen) > 1
    assert all(a == b for a, b in seen)


def test_a_backfill_notices_a_change_made_meanwhile(con, t):
    t.delete("id < 10")
    pinned = t.checkout()
    grebe.attach(con, {"t": pinned}, with_row_id=True)
    pinned.update(con.sql("SELECT _row_id, 2 * id AS twice FROM grebe.t WHERE _row_id >= 98"))
    assert t.to_table("twice", filter="twice IS NOT NULL")["twice"].to_pylist() == [196, 198]
    t.update({"id": [50], "caption": ["corrected"]}, read_version="latest")
    with pytest.raises(grebe.ConflictError):
        pinned.update(con.sql("SELECT _row_id, upper(caption) AS caption FROM grebe.t"))
    with pytest.raises(grebe.InvalidError, match="give read_version"):
        t.update(con.sql("SELECT _row_id, id AS again FROM grebe.t"))


HALF = pa.float16()
VECTORS = pa.array([[0.5, 1.0], None, [2.0, None]], pa.list_(HALF, 2))
TENSORS = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 1, 2), np.float16))
AWKWARD = {
    "half": (pa.array([0.5, None, 2.0], HALF), [0.5, None, 2.0]),
    "vector": (VECTORS, [(0.5, 1.0), None, (2.0, None)]),
    "tensor": (TENSORS, [(1.0, 1.0)] * 3),
    "nested": (
        pa.array([{"v": [[0.5]]}, None, {"v": None}], pa.struct([("v", pa.list_(pa.large_list(HALF)))])),
        None,
    ),
    "map": (pa.array([{"a": 0.5}, None, {}], pa.map_(pa.string(), HALF)), [{"a": 0.5}, None, {}]),
    "view": (pa.array(["a", None, "b" * 20], pa.string_view()), None),
    "list_view": (pa.array([[0.5], None, [1.0, 2.0]], pa.list_view(HALF)), None),
    "runs": (pa.RunEndEncodedArray.from_arrays(pa.array([2, 3], pa.int32()), ["a", None]), None),
    "coded": (pa.array(["b", None, "a"]).dictionary_encode(), None),
    "coded_items": (pa.array([["b"], None, ["a"]], pa.list_(pa.dictionary(pa.int8(), pa.string()))), None),
    "short": (pa.array([Decimal("1.5"), None, 2], pa.decimal256(10, 1)), None),
    "long": (pa.array([10**50, None, 2], pa.decimal256(60, 0)), [str(10**50), None, "2"]),
    "hundreds": (pa.array([Decimal(100), None, Decimal(200)], pa.decimal128(5, -2)), None),
}


def awkward_table(db, name):
    return db.create_table(name, pa.table({name: array for name, (array, _) in AWKWARD.items()}))


def test_types_that_duckdb_lacks(con, db, table):
    grebe.attach(con, {"t": awkward_table(db, table)}, with_row_id=True)
    for name, (array, want) in AWKWARD.items():
        want = want or array.to_pylist()
        for start in (0, 1):
            rows = con.execute(f'SELECT "{name}" FROM grebe.t WHERE _row_id >= {start}').fetchall()
            assert [value for (value,) in rows] == want[start:], name
    for test in (
        "half = 2",
        "view > 'a'",
        "runs IS NULL",
        "coded = 'a'",
        "short > 1.5",
        "long = '2'",
        "hundreds > 100",
    ):
        assert one(con, f"SELECT _row_id FROM grebe.t WHERE {test}") == 2, test


def test_only_what_a_query_needs_is_read(con, meter):
    grebe.attach(con, meter.db)

    def cost(query):
        return meter.cost(lambda: one(con, query.replace("wide", "grebe.wide")))

    assert cost("SELECT count(*) FROM wide") == (100_000, 0, 0)
    total, read, rows = cost("SELECT sum(id) FROM wide")
    assert (total, rows) == (4_999_950_000, 100_000)
    assert 0 < read < 1 * MB
    for test in ("score > 99989.5", "id >= 99990", "id BETWEEN 5 AND 14", "caption >= 'clip 99990'"):
        count, read, rows = cost(f"SELECT count(vector) FROM wide WHERE {test}")
        assert count == rows == 10
        assert read < 4 * MB
    assert cost("SELECT count(vector) FROM wide WHERE id IN (1, 5, 70000)")[::2] == (3, 3)


@pytest.mark.parametrize("query", ["FROM grebe.wide LIMIT 5", "FROM grebe.wide"])
def test_a_query_that_ends_early_stops_reading(con, meter, query):
    grebe.attach(con, meter.db)

    def peek():
        with con.cursor() as cursor:
            return cursor.execute(query).fetchone()[0]

    first, read, _ = meter.cost(peek)
    assert first == 0
    assert read < 16 * MB, read


def test_a_long_scan_keeps_its_order(con, db, table):
    t = db.create_table(table, clips(40_000, dimension=256))
    t.delete("id % 7 = 0")
    grebe.attach(con, {"t": t})
    got = con.execute("SELECT id, vector[256] AS last FROM grebe.t WHERE id <> 8").fetchnumpy()
    assert got["id"].tolist() == got["last"].tolist() == [i for i in range(40_000) if i % 7 and i != 8]


def test_errors_name_their_cause(con, server):
    db = grebe.connect(server.url, retry_seconds=0)
    t = db.create_table("t", clips(10).append_column("n", pa.array(range(10), pa.int8())))
    grebe.attach(con, db)
    t.alter(drop="caption", widen={"n": "int64"})
    assert one(con, "SELECT sum(id) FROM grebe.t") == 45
    for column in ("caption", "n"):
        with pytest.raises(duckdb.Error, match=f"column '{column}' of 't' was dropped or .* attach it again"):
            one(con, f"SELECT count(*) FROM grebe.t WHERE {column} = '1'")
    for file in server.store.rglob("*"):
        if file.suffix in (".parquet", ".vortex"):
            file.unlink()
    server.restart()
    with pytest.raises(duckdb.Error, match="DataLossError"):
        one(con, "SELECT sum(id) FROM grebe.t")
    server.kill()
    with pytest.raises(duckdb.Error, match=server.url):
        one(con, "SELECT sum(id) FROM grebe.t")


def test_python_exits_with_queries_unfinished(tmp_path):
    script = """
        import sys, duckdb, grebe
        from faults import clips
        db = grebe.connect(sys.argv[1])
        db.create_table("t", clips(60_000, dimension=256))
        con = duckdb.connect(config={"threads": 4})
        grebe.attach(con, db)
        cursors = [con.cursor().execute("FROM grebe.t") for _ in range(3)]
        print([len(cursor.fetchmany(n)) for cursor, n in zip(cursors, (0, 1, 5000))])
    """
    done = subprocess.run(python(script, tmp_path), capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stdout, done.stderr) == (0, "[0, 1, 5000]\n", "")
