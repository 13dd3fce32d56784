"""SQL reaches only the tables that its caller may read, and leaves nothing behind."""

import re

import duckdb
import pytest
from adbc import Sql, fails
from test_security import ROWS, site  # noqa: F401


@pytest.fixture(scope="module")
def as_(site):  # noqa: F811
    def connect(name, **options):
        options["adbc.flight.sql.client_option.tls_root_certs"] = (site.home / "ca.pem").read_text()
        return Sql(site.address, username="any", password=site.tokens.get(name, "guess"), **options)

    return connect


def test_rights_hold_in_every_part_of_a_statement(as_):
    with fails("unknown or revoked"):
        as_("stranger")
    with as_("reader") as reader, as_("writer") as writer:
        assert reader("SHOW TABLES") == [("clips",)]
        assert "private" not in str(reader.connection.adbc_get_objects().read_all().to_pylist())
        assert reader("SELECT sum(n) FROM CLIPS") == [(6,)]
        for sql, right, statement in [
            (reader, "read", "FROM private"),
            (reader, "read", "FROM PRIVATE"),
            (reader, "read", "FROM absent"),
            (reader, "read", 'SELECT (SELECT max(n) FROM with_row_id."private@1") FROM clips'),
            (reader, "read", "DESCRIBE private"),
            (reader, "read", "FROM search('private', n := [1])"),
            (reader, "read", "EXPLAIN FROM clips, private"),
            (reader, "write", "INSERT INTO clips VALUES (1)"),
            (reader, "write", "UPDATE clips SET n = 0"),
            (reader, "write", "DELETE FROM clips"),
            (writer, "read", "CREATE TABLE clips2 AS FROM private"),
            (writer, "read", "DELETE FROM clips WHERE n IN (FROM private)"),
            (writer, "admin", "CREATE OR REPLACE TABLE clips (x INT)"),
            (writer, "admin", "ALTER TABLE clips ADD x INT"),
            (writer, "admin", "DROP TABLE IF EXISTS clips"),
        ]:
            with fails(f"the {right} right"):
                sql(statement)
        with fails("the admin right"):
            writer.load("clips", ROWS, "replace")
        with fails("the write right"):
            reader.load("clips", ROWS, "append")


def test_a_ticket_grants_nothing(as_):
    with as_("root", autocommit=False) as root, root.connection.cursor() as cursor:
        plans = [cursor.adbc_execute_partitions(f"SELECT {what} FROM private")[0] for what in ("n", "n + 1")]
        root.run("INSERT INTO clips VALUES (4)")
        plans.append(cursor.adbc_execute_partitions("FROM clips")[0])
    with as_("reader") as reader, reader.connection.cursor() as cursor:
        for (partition,), cause in zip(plans, ["the read right"] * 2 + ["someone else's"], strict=True):
            with fails(cause):
                cursor.adbc_read_partition(partition)


def test_nothing_but_tables_is_in_reach(as_, tmp_path):
    secret, out = tmp_path / "secret.csv", tmp_path / "out"
    secret.write_text("a\nhunter2\n")
    with as_("root") as sql:
        for statement in [
            *(
                f"FROM {source}"
                for source in (f"'{secret}'", f"read_text('{secret}')", f"system.main.\"GLOB\"('{tmp_path}')")
            ),
            f"CREATE TABLE stolen AS FROM read_csv('{secret}')",
            f"UPDATE clips SET n = (SELECT count(*) FROM read_csv('{secret}'))",
            *(
                f"COPY clips TO '{out}'",
                f"EXPORT DATABASE '{out}'",
                f"ATTACH '{out}'",
                "ATTACH ':memory:' AS m",
            ),
            *(
                "INSTALL httpfs",
                "LOAD json",
                "SET threads = 9",
                "PRAGMA version",
                "CALL enable_logging()",
                "CHECKPOINT",
            ),
            *(
                "SET VARIABLE x = 1",
                "CREATE MACRO m() AS 1",
                "CREATE TEMP TABLE t (x INT)",
                "CREATE SECRET (TYPE http)",
            ),
            *(
                "PREPARE p AS SELECT 1",
                "EXPLAIN ANALYZE SELECT 1",
                "PIVOT clips ON n",
                "SHOW DATABASES",
                "SHOW ALL",
            ),
            *("SELECT current_setting('home_directory')", "SELECT 'threads'.CURRENT_SETTING()"),
            "SELECT list_transform(['threads'], lambda s: current_setting(s))",
            "SELECT 1 FROM clips, LATERAL (FROM query('FROM duckdb_settings()'))",
            "WITH x AS (DELETE FROM clips RETURNING *) FROM x",
            *("FROM grebe_scan(1)", "FROM pg_catalog.pg_settings", "SUMMARIZE duckdb_databases"),
            "SELECT 1 FROM system.information_schema.schemata ORDER BY 1",
        ]:
            with pytest.raises(Exception, match=r"INVALID_ARGUMENT|no schema") as refusal:
                sql(statement)
            assert "hunter2" not in str(refusal.value)
        assert not out.exists() and sql("SHOW TABLES") == [("clips",), ("private",)]
        first = [sql("SELECT random()") for _ in range(2) if sql("SELECT setseed(0.5)")]
        assert first[0] != first[1]


def test_duckdbs_own_catalog_holds_no_other_way_out(as_):
    """This fails when a new release of DuckDB brings a function that needs a decision."""
    own = duckdb.connect()

    def names(condition):
        return {
            name
            for (name,) in own.sql(
                f"SELECT function_name FROM duckdb_functions() WHERE {condition}"
            ).fetchall()
        }

    def is_open(statement):
        try:
            sql(statement)
        except Exception as error:
            return not re.search("not available", str(error))
        return True

    with as_("root") as sql:
        assert sql("SELECT version()") == own.sql("SELECT version()").fetchall()
        tables = {name for name in names("function_type LIKE 'table%'") if is_open(f'FROM "{name}"()')}
        assert tables == {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
        views = own.sql("SELECT schema_name || '.' || view_name FROM duckdb_views()").fetchall()
        assert len(views) > 30 and not [name for (name,) in views if is_open(f"SELECT 1 FROM system.{name}")]
        suspects = names(
            "has_side_effects OR regexp_matches(macro_definition, 'duckdb_|pragma_|current_setting')"
        )
        assert {
            name for name in suspects - names("function_type LIKE 'table%'") if is_open(f'SELECT "{name}"()')
        } == {
            *(
                "random",
                "setseed",
                "uuid",
                "uuidv4",
                "uuidv7",
                "gen_random_uuid",
                "error",
                "stats",
                "vector_type",
                "current_query",
            ),
        }
