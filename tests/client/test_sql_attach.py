"""The calls that DuckDB's adbc_scanner extension makes for ATTACH, replayed through the real driver."""

import time

import adbc_driver_flightsql
import adbc_driver_manager as manager
import duckdb
import pyarrow as pa
import pytest
from faults import clips


def reader(handle):
    return pa.RecordBatchReader._import_from_c(handle.address)


class Attached:
    def __init__(self, url):
        self.database = adbc_driver_flightsql.connect(url)
        self.connection = manager.AdbcConnection(self.database)
        self.duckdb = duckdb.connect()

    def objects(self, depth, schema=None):
        (catalog,) = reader(self.connection.get_objects(depth, db_schema=schema)).read_all().to_pylist()
        return {s["db_schema_name"]: s["db_schema_tables"] for s in catalog["catalog_db_schemas"]}

    def tables(self, schema):
        """Return each table's schema. The extension asks for those of `main` with no schema name."""
        asked = None if schema == "main" else schema
        names = [t["table_name"] for t in self.objects(manager.GetObjectsDepth.TABLES, asked)[schema]]
        handles = {name: self.connection.get_table_schema(None, asked, name) for name in names}
        return {name: pa.Schema._import_from_c(handle.address) for name, handle in handles.items()}

    def execute(self, text, use, parameters=None):
        with manager.AdbcStatement(self.connection) as statement:
            statement.set_sql_query(text)
            statement.prepare()
            if parameters is not None:
                statement.bind(parameters)
            with reader(statement.execute_query()[0]) as batches:
                return use(batches)

    def bind(self, name, linger=0.0):
        """Every query starts by running this for its schema, and dropping the stream."""
        return self.execute(f"SELECT * FROM {name}", lambda batches: time.sleep(linger) or batches.schema)

    def scan(self, text, local, *values):
        parameters = pa.record_batch(list(values), [str(i) for i in range(len(values))]) if values else None
        return self.execute(
            text, lambda rows: self.duckdb.from_arrow(rows).query("t", local).fetchall(), parameters
        )

    def ingest(self, name, rows, mode):
        self.connection.set_autocommit(False)
        with manager.AdbcStatement(self.connection) as statement:
            statement.set_options(
                **{"adbc.ingest.target_table": name, "adbc.ingest.mode": f"adbc.ingest.mode.{mode}"}
            )
            statement.bind_stream(self.duckdb.from_arrow(rows))
            statement.execute_update()
        self.connection.commit()
        self.connection.set_autocommit(True)


@pytest.fixture
def attached(meter):
    attached = Attached(meter.address)
    with attached.database, attached.connection:
        yield attached


def test_the_catalog_lists_tables_tags_and_row_ids(meter, attached, table):
    half = pa.array([[0.5, 2.0]], pa.list_(pa.float16(), 2))
    meter.db.create_table(table, pa.table({"half": half})).tag("train-v1")
    meter.db.create_table(table.replace("t", "_", 1), clips(1))  # As a pattern, this name matches the other.
    assert list(attached.objects(manager.GetObjectsDepth.DB_SCHEMAS)) == ["main", "with_row_id"]
    plain, with_ids = attached.tables("main"), attached.tables("with_row_id")
    assert plain[table.replace("t", "_", 1)].names == clips(1).column_names
    for name in (table, f"{table}@train-v1"):
        assert plain[name] == attached.bind(f'"{name}"') == pa.schema({"half": pa.list_(pa.float32(), 2)})
        assert with_ids[name].names == attached.bind(f'"with_row_id"."{name}"').names == ["_row_id", "half"]
        assert attached.scan(f'SELECT * FROM "{name}"', "SELECT typeof(half), half[2] FROM t") == [
            ("FLOAT[2]", 2)
        ]


# A stream that is left open also fills the client's gRPC window, which can grow to 16 MiB.
@pytest.mark.parametrize(("linger", "most"), [(0, 16e6), (0.5, 32e6)])
def test_the_dropped_stream_reads_little(meter, attached, linger, most):
    assert meter.cost(lambda: attached.bind('"wide"', linger))[1] < most


def test_a_scan_reads_what_was_pushed_down(meter, attached):
    text = 'SELECT "id", "vector" FROM "wide" WHERE "score" > ? AND ("id" IN (?, ?) OR "caption" IS NULL)'
    values = pa.array([6.5], pa.float32()), pa.array([6]), pa.array([70_000])
    rows, read, sent = meter.cost(lambda: attached.scan(text, "SELECT id, vector[1] FROM t", *values))
    assert (rows, sent) == ([(70_000, 70_000)], 1) and read < 4 << 20


def test_a_count_reads_the_whole_table(meter, attached):
    """The extension asks for every column when it needs none."""
    rows, read, _ = meter.cost(lambda: attached.scan('SELECT * FROM "wide"', "SELECT count(*) FROM t"))
    assert rows == [(100_000,)] and 102e6 < read < 110e6


def test_writes_and_a_backfill(meter, attached, table):
    attached.ingest(table, clips(3), "create")
    attached.ingest(table, clips(2, 3), "append")
    t = meter.db[table].checkout()
    assert (t.version, t.count_rows()) == (2, 5)
    text = f'SELECT "_row_id", "id" FROM "with_row_id"."{table}"'
    computed = attached.scan(text, "SELECT _row_id, id * 2 FROM t WHERE id > 2")
    t.update(pa.table(list(zip(*computed, strict=True)), names=["_row_id", "twice"]))
    assert meter.db[table].to_table(["twice"])["twice"].to_pylist() == [None, None, None, 6, 8]
