"""Both of SQL's routes must answer as plain DuckDB does over the same rows."""

import random
import subprocess

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi
from faults import ROOT
from test_duckdb_answers import COLUMNS, SHAPES, Pushed
from test_filters import SEEDS, excused, load_duckdb, random_table

QUERIES = 200
PLAIN = [
    'SELECT id, {column} AS "x ""y""" FROM {t} WHERE {test}',
    "SELECT count(*) FROM {t} WHERE {test}",
    "SELECT _t.id FROM {t} _t WHERE {test} LIMIT 7",
]
# DuckDB copies or merges the scans of these as it optimizes.
SHARED = [
    "WITH c AS (SELECT * FROM {t} WHERE {test}) "
    "SELECT id FROM c WHERE id < 50 UNION ALL SELECT -id FROM c WHERE flag",
    "WITH c AS NOT MATERIALIZED (FROM {t}) "
    "SELECT x.id, y.id FROM (FROM c WHERE {test}) x, c y WHERE y.id = x.id + 1",
    "SELECT (SELECT sum(id) FROM {t} WHERE {test}), (SELECT sum(id) FROM {t} WHERE id > 9)",
    "SELECT id FROM {t} WHERE {test} QUALIFY count(*) OVER (PARTITION BY small) > 2",
    "SELECT {column}, count(*) FROM {t} WHERE NOT ({test}) GROUP BY ALL",
]


def rows_of(con, table):
    """Values as text that tells NaN from null, and no more than that of their Arrow types."""
    columns = ", ".join(f"#{i + 1}::VARCHAR" for i in range(table.num_columns))
    rows = (
        con.from_arrow(table.rename_columns(list(map(str, range(table.num_columns)))))
        .select(columns)
        .fetchall()
    )
    return sorted(str(row).replace("'-0.0'", "'0.0'") for row in rows)


def attempt(error_type, query):
    try:
        return query()
    except error_type as error:
        return error


@pytest.mark.parametrize("seed", SEEDS)
def test_random_queries(client, sql, table, seed):
    rng = random.Random(1000 + seed)
    rows = random_table(rng)
    for start in range(0, rows.num_rows, 50):  # Several files give bounds something to skip.
        client.append(table, rows.slice(start, 50))
    con = load_duckdb(rows)
    writer = Pushed(rng, con)
    compared, differences = {True: 0, False: 0}, []
    for _ in range(QUERIES):
        shape = rng.choice(rng.choice([PLAIN, PLAIN, SHAPES, SHARED]))
        test, column = writer.test(2), rng.choice(COLUMNS)
        ours, theirs = (shape.format(t=t, test=test, column=column) for t in (table, "t"))
        got = attempt((dbapi.Error, OSError, pa.ArrowException), lambda ours=ours: sql.table(ours))
        direct = not isinstance(got, Exception) and sql.is_direct(ours)
        # The optimizer changes what fails, and what some comparisons of unlike types give.
        con.execute(f"SET enable_optimizer = {not direct}")
        want = attempt(duckdb.Error, lambda theirs=theirs: con.sql(theirs).to_arrow_table())
        errors = [a for a in (want, got) if isinstance(a, Exception)]
        if not errors:
            compared[direct] += 1
            got, want = rows_of(con, got), rows_of(con, want)
            if got != want:
                differences.append(f"{ours}: {sorted(set(got) ^ set(want))[:4]}")
        elif len(errors) == 1 and not excused(test, errors[0]):
            differences.append(f"{ours}: only one side fails, with {errors[0]!r}")
    assert differences == []
    assert min(compared.values()) > QUERIES / 4


def test_tpch(sql, tmp_path):
    subprocess.run(["go", "build", "-o", tmp_path / "tpch", "./tests/tpch"], cwd=ROOT, check=True)
    subprocess.run([tmp_path / "tpch", "0.1"], cwd=tmp_path, check=True)
    con, tables = duckdb.connect(), {path.stem: pq.read_table(path) for path in tmp_path.glob("*.parquet")}
    queries = tables.pop("queries")["query"].to_pylist()
    for name, rows in tables.items():
        assert sql.load(name, rows.to_reader(20_000)) == rows.num_rows
        con.from_arrow(rows).create(name)
    assert len(queries) == 22 and tables["lineitem"].num_rows == 600_572
    for number, query in enumerate(queries, 1):
        got, want = sql.table(query), con.sql(query).to_arrow_table()
        assert want.num_rows > 0 and got.schema.types == want.schema.types, number
        for name, values in want.to_pydict().items():
            floats = pa.types.is_floating(want[name].type)
            assert got[name].to_pylist() == (pytest.approx(values, rel=1e-12) if floats else values), number
