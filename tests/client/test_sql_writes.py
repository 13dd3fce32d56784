"""Statements that write, bulk ingest and transactions, through the ADBC driver."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest
from adbc import Sql, fails
from faults import clips


@pytest.fixture
def c(client, table):
    client.append(table, clips(10), primary_key=["id"])
    return table


@pytest.fixture
def log(client, table):
    return lambda: client.action("versions", table=table)["versions"]


@pytest.fixture
def open_(client):
    """A connection with autocommit off, as the driver makes by default."""
    with Sql(client.address, autocommit=False) as sql:
        yield sql


def test_create_and_insert_cast_as_sql_does(client, sql, table):
    sql.run(
        f"""CREATE TABLE {table} (id BIGINT PRIMARY KEY, "a b" VARCHAR(9) NOT NULL, price DECIMAL(9, 2),
            day DATE, seen TIMESTAMP WITH TIME ZONE, v FLOAT16[2], s STRUCT(tags TEXT[]))"""
    )
    values = "(1, '007', 1.5, '2024-02-29', '2024-01-01 02:00+02', [1, 0.5], {'tags': ['a']})"
    assert sql.run(f"INSERT INTO {table} VALUES {values}, (2, 8, NULL, DEFAULT, NULL, NULL, NULL)") == 2
    assert sql(f"FROM {table}") == [
        (
            1,
            "007",
            Decimal("1.5"),
            date(2024, 2, 29),
            datetime(2024, 1, 1, tzinfo=UTC),
            [1, 0.5],
            {"tags": ["a"]},
        ),
        (2, "8", *[None] * 5),
    ]
    assert client.read(table=table).schema.field("v").type.value_type == pa.float16()
    assert sql.run(f'INSERT INTO {table} ("A B", id) SELECT $$x;y$$, id + 10 FROM {table}') == 2
    assert sql.run(f"""INSERT OR REPLACE INTO {table} BY NAME SELECT 'new' AS "a b", 1 AS id""") == 1
    assert sql(f'SELECT _row_id, "a b", price FROM {table} WHERE id IN (1, 12)') == [
        (0, "new", 1.5),
        (3, "x;y", None),
    ]
    for statement, cause in [
        ("INSERT INTO {} (id, \"a b\") VALUES (3, 'x'), (1, 'y')", "already in the table"),
        ("INSERT INTO {} (id) VALUES (3)", "not nullable"),
        ("INSERT INTO {} VALUES (3, 'x')", "2 values for 7 columns"),
        ("INSERT INTO {} (id) SELECT 3, 4", "2 values for 1 columns"),
        ("INSERT INTO {} (id, \"a b\") VALUES ('three', 'x')", "Could not convert"),
        ("INSERT INTO {} (id, \"a b\") VALUES (3, 'x') ON CONFLICT DO NOTHING", "INSERT OR REPLACE"),
        ("INSERT INTO {} (id, \"a b\") VALUES (3, 'x') RETURNING id", "RETURNING is not supported"),
        ("CREATE TABLE {} (x INT)", "already exists"),
        ("INSERT INTO {}_not VALUES (1)", "does not exist"),
    ]:
        with fails(cause):
            sql.run(statement.format(table))
    assert sql(f"SELECT count(*) FROM {table}") == [(4,)]


def test_an_update_writes_one_column_and_knows_its_inputs(client, sql, c, files, log):
    before = files("_data")
    assert sql.run(f"UPDATE {c} SET is_long = length(caption) + id > 10") == 10
    (added,) = files("_data").keys() - before.keys()
    assert before.items() <= files("_data").items()
    assert pa.parquet.read_table(added).column_names == ["is_long"]
    assert (log()[-1]["operation"], log()[-1]["columns"]) == ("backfill", ["is_long"])
    assert sql.run(f"UPDATE {c} AS x SET caption = x.caption || '!', vector = NULL WHERE id IN (2, 3)") == 2
    stale = client.read(table=c, columns=["caption"], pending={"column": "is_long"})
    assert stale["caption"].to_pylist() == ["clip 2!", "clip 3!"]


def test_updates_and_deletes_can_join(sql, c, log):
    fixes = "(VALUES (7, 'seven'), (1, 'one'), (1, 'one'), (99, 'none')) f(id, text)"
    assert sql.run(f"UPDATE {c} SET caption = text FROM {fixes} WHERE f.id = {c}.id") == 2
    assert sql(f"SELECT id, caption FROM {c} WHERE caption NOT LIKE 'clip%'") == [(1, "one"), (7, "seven")]
    assert sql.run(f"DELETE FROM {c} x USING {fixes} WHERE f.id = x.id") == 2
    assert sql.run(f"DELETE FROM {c} WHERE id > (SELECT avg(id) FROM (FROM {c}))") == 4
    versions = len(log())
    assert (
        sql.run(f"UPDATE {c} SET caption = '' WHERE false") == sql.run(f"DELETE FROM {c} WHERE id = 1") == 0
    )
    for statement, cause in [
        ("UPDATE {} SET id = id + 1, caption = ''", "primary key, which cannot change"),
        ("UPDATE {} SET captoin = ''", 'but has "caption"'),
        ("UPDATE {} SET other = 1 WHERE id = 0", "ADD COLUMN"),
        ("UPDATE {} SET caption = 'a', CAPTION = 'b'", "twice"),
        ("UPDATE {} SET caption = COLUMNS(*)", "several columns"),
        ("UPDATE {} SET _row_id = 1", "the table's to assign"),
        ("UPDATE {} SET caption = f.x FROM (VALUES ('a'), ('b')) f(x)", "one row different values"),
        ("UPDATE {} SET caption = 1 // (id - 4)", "zero"),
        ("DELETE FROM {} WHERE true LIMIT 1", "expected the end"),
        ("DELETE FROM {} WHERE false) OR (true", "expected the end"),
    ]:
        with fails(cause):
            sql.run(statement.format(c))
    assert len(log()) == versions
    assert sql.run(f"TRUNCATE {c}") == 4


def test_racing_updates_lose_no_increment(client, sql, table):
    sql.run(f"CREATE TABLE {table} AS SELECT 0 AS n")

    def count_up(_):
        done = 0
        with Sql(client.address) as own:
            for _ in range(10):
                try:
                    done += own.run(f"UPDATE {table} SET n = n + 1")
                except Exception as error:
                    assert "nothing was written" in str(error)
        return done

    with ThreadPoolExecutor(3) as pool:
        done = sum(pool.map(count_up, range(3)))
    assert done >= 10 and sql(f"FROM {table}") == [(done,)]
    assert client.action("uploads", table=table)["uploads"] == []


def test_tables_are_altered_replaced_and_dropped(sql, c):
    for change in (
        "ADD COLUMN n INT",
        "ADD IF NOT EXISTS N TEXT",
        "ALTER n TYPE BIGINT",
        "RENAME CAPTION TO text",
        "DROP COLUMN vector",
        "DROP IF EXISTS vector",
    ):
        sql.run(f"ALTER TABLE {c} {change}")
    assert [row[:2] for row in sql(f"DESCRIBE {c}")] == [
        ("id", "BIGINT"),
        ("text", "VARCHAR"),
        ("n", "BIGINT"),
    ]
    with fails("a default value is not supported"):
        sql.run(f"ALTER TABLE {c} ADD x INT DEFAULT 1")
    assert sql.run(f"CREATE TABLE IF NOT EXISTS {c.upper()} AS SELECT 1") == 0
    assert sql.run(f"CREATE OR REPLACE TABLE {c} AS SELECT max(id) AS top FROM {c}") == 1
    assert sql(f"FROM {c}") == [(9,)] and (c,) in sql("SHOW TABLES")
    sql.run(f"DROP TABLE {c}")
    sql.run(f"DROP TABLE IF EXISTS {c}")
    assert (c,) not in sql("SHOW TABLES")


def test_many_rows_of_parameters_are_one_version(sql, c, log):
    assert (
        sql.run(f"INSERT INTO {c} VALUES (?, upper(?), ?)", [(i, "x'", [i] * 4) for i in range(10, 5000)])
        == 4990
    )
    assert (
        sql.run(f"UPDATE {c} SET caption = caption || ? WHERE id = ?", [("a", 11), ("b", 11), ("c", 0)]) == 3
    )
    assert sql.run(f"DELETE FROM {c} WHERE id = ?", [(i,) for i in range(1, 11)]) == 10
    with fails("Could not convert"):
        sql.run(f"UPDATE {c} SET vector = ? WHERE id = 0", [("[1, 1, 1, 1]",), ("[no, 1, 1, 1]",)])
    assert sql(f"FROM {c} LIMIT 2") == [(0, "clip 0c", [0] * 4), (11, "X'ab", [11] * 4)]
    assert len(log()) == 4


def test_bulk_ingest_has_each_mode(client, sql, table):
    with fails("does not exist"):
        sql.load(table, clips(3), "append")
    assert sql.load(table, clips(3)) == 3
    assert sql.load(table, clips(2, 3), "append") == sql.load(table, clips(2, 5), "create_append") == 2
    with fails("already exists"):
        sql.load(table, clips(1))

    def broken():
        yield from clips(2, 50).to_batches()
        raise RuntimeError("the source broke")

    with pytest.raises(Exception, match="the source broke"):
        sql.load(table, pa.RecordBatchReader.from_batches(clips(1).schema, broken()), "append")
    assert client.read(table=table) == clips(7)
    assert sql.load(table, pa.table({"x": [1]}), "replace") == 1
    assert sql(f"FROM {table}") == [(1,)]


def test_a_transaction_sees_its_changes_and_commits_once(sql, open_, table, log):
    open_.run(f"CREATE TABLE {table} (id BIGINT PRIMARY KEY, caption TEXT, vector FLOAT[4])")
    with fails("commit first: ADBC ingests outside its transaction"):
        open_.load(table, clips(5), "append")
    open_.run(f"INSERT INTO {table} (id) VALUES (?)", [(i,) for i in range(5)])
    open_.run(f"ALTER TABLE {table} ADD n INT")
    open_.run(f"UPDATE {table} SET n = id * 2")
    open_.run(f"UPDATE {table} SET n = n + 1 WHERE id > 2")
    open_.run(f"DELETE FROM {table} WHERE n < 4")
    open_.run(f"INSERT INTO {table} (id) VALUES (0)")
    with fails("already in the table"):
        open_.run(f"INSERT INTO {table} (id) VALUES (0)")
    with fails("a transaction changes one table"):
        open_.run(f"CREATE TABLE {table}_2 (x INT)")
    want = [(2, 4), (3, 7), (4, 9), (0, None)]
    assert open_(f"SELECT id, n FROM {table}") == open_(f"SELECT id, n + 0 FROM {table}") == want
    with fails("does not exist"):
        sql(f"FROM {table}")
    open_.connection.commit()
    assert sql(f"SELECT id, n FROM {table}") == want
    assert [(entry["version"], entry["operation"]) for entry in log()] == [(1, "transaction")]
    open_.run(f"DROP TABLE {table}")
    open_.connection.rollback()
    assert open_(f"SELECT id, n FROM {table}") == want


def test_a_transaction_commutes_with_others_unless_they_wrote_its_cells(sql, open_, c):
    open_.run(f"UPDATE {c} SET caption = 'mine' WHERE id = 1")
    open_.run(f"INSERT INTO {c} (id, caption) VALUES (20, 'clip 20')")
    sql.run(f"UPDATE {c} SET caption = 'theirs' WHERE id = 2")
    sql.load(c, clips(1, 10), "append")
    assert open_(f"SELECT caption FROM {c} WHERE id IN (2, 10)") == [("clip 2",)]
    open_.connection.commit()
    assert sql(f"SELECT caption FROM {c} WHERE id IN (1, 2) OR id > 9") == [
        ("mine",),
        ("theirs",),
        ("clip 10",),
        ("clip 20",),
    ]
    open_.run(f"DELETE FROM {c} WHERE id = 0")
    open_.run(f"UPDATE {c} SET caption = 'again' WHERE id = 1")
    sql.run(f"UPDATE {c} SET caption = 'first' WHERE id = 1")
    with fails('someone else wrote ["caption"]'):
        open_.connection.commit()
    assert sql(f"SELECT caption FROM {c} LIMIT 2") == [("clip 0",), ("first",)]


def test_a_drop_never_takes_rows_that_it_has_not_seen(sql, open_, c):
    open_.run(f"DROP TABLE {c}")
    open_.load(c, clips(1, 10), "create_append")
    with fails("changes that were not seen"):
        open_.connection.commit()
    assert sql(f"SELECT count(*) FROM {c}") == [(11,)]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE {t} SET caption = #1 || #2",
        "DELETE FROM {t} WHERE #1 = 13",
        "DELETE FROM main.{t} WHERE main.{t}.id = 11",
        "UPDATE {t} x SET caption = (SELECT to_json(y) FROM (SELECT x.* EXCLUDE (vector)) y)",
        "WITH {t} AS (SELECT 12 AS id) DELETE FROM main.{t} x WHERE x.id IN (FROM {t})",
        "WITH n AS (SELECT 12 AS k) UPDATE {t} SET caption = 'x' FROM n WHERE k = id",
        "WITH n AS (SELECT 99) INSERT INTO {t} (id) FROM n",
    ],
)
def test_a_write_does_what_duckdb_does(client, sql, table, statement):
    con = duckdb.connect()
    con.from_arrow(clips(5, 10)).create("t")
    client.append(table, clips(5, 10))
    con.execute(statement.format(t="t").replace("#1", "id").replace("#2", "caption")).fetchall()
    sql.run(statement.format(t=table))
    assert sql(f"SELECT id, caption FROM {table}") == con.sql("SELECT id, caption FROM t").fetchall()


def test_row_ids_never_slip_into_a_value(sql, c):
    for value in ("to_json(x)", "hash(COLUMNS('id'))"):
        with fails("an UPDATE, a DELETE or a query that names _row_id"):
            sql.run(f"UPDATE {c} x SET caption = {value}")
    assert sql.run(f"UPDATE grebe.main.{c} caption SET caption = upper(caption)") == 10


def test_each_row_of_parameters_sees_those_before_it(sql, c):
    sql.run(f"INSERT INTO {c} (id, caption) VALUES ((SELECT max(id) + 1 FROM {c}), ?)", [("a",), ("b",)])
    sql.run(
        f"INSERT INTO {c} (id, caption) VALUES (?, strftime(DATE '2024-02-29', ?))", [(20, "%Y"), (21, "%d")]
    )
    assert sql(f"SELECT id, caption FROM {c} WHERE id > 9") == [
        (10, "a"),
        (11, "b"),
        (20, "2024"),
        (21, "29"),
    ]


def test_durations_can_be_written(sql, table):
    sql.load(table, pa.table({"d": pa.array([timedelta(days=40, seconds=1), None], pa.duration("s"))}))
    sql.run(f"INSERT INTO {table} SELECT d - INTERVAL 41 DAYS FROM {table} LIMIT 1")
    assert sql(f"FROM {table}") == [(timedelta(40, 1),), (None,), (timedelta(-1, 1),)]
    for unfit in ("1 MONTH", "1 MILLISECOND"):
        with fails("does not fit duration[s]"):
            sql.run(f"UPDATE {table} SET d = INTERVAL {unfit}")


def test_replacing_a_table_by_itself_loses_no_write(client, sql, c):
    def insert():
        with Sql(client.address) as own:
            for i in range(10, 14):
                own.run(f"INSERT INTO {c} (id) VALUES ({i})")

    slowly = "(SELECT max(hash(range)) > 0 FROM range(20_000_000))"
    with ThreadPoolExecutor(1) as pool:
        inserts = pool.submit(insert)
        sql.run(f"CREATE OR REPLACE TABLE {c} AS FROM {c} WHERE {slowly}")
        inserts.result()
    assert sql(f"SELECT id FROM {c}") == [(i,) for i in range(14)]
