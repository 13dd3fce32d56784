"""An attached table must answer as a table of DuckDB's own does."""

import random

import duckdb
import pyarrow as pa
import pytest
from test_filters import COMPARISONS, KINDS, SEEDS, TEMPLATES, Writer, answer, quote, random_table

import grebe

QUERIES = 250
SCALARS = [name for kind, columns in KINDS.items() if "list" not in kind for name, _, _ in columns]
COLUMNS = [*(f'"{name}"' for name in SCALARS), "a.b", "a.c.d"]
SHAPES = [
    *["SELECT id FROM {t} WHERE {test}"] * 6,
    "SELECT count(*) FROM {t} WHERE {test}",
    "SELECT count(*), count({column}) FROM {t} WHERE {test} GROUP BY flag",
    "SELECT id FROM {t} WHERE {test} ORDER BY {column} DESC, id LIMIT 5",
    "SELECT id FROM {t} WHERE {column} IN (SELECT {column} FROM {t} WHERE id < 4)",
    "SELECT x.id, y.id FROM (SELECT id, {column} AS k FROM {t}) x "
    "JOIN (SELECT id, {column} AS k FROM {t} WHERE id < 30 AND {test}) y USING (k)",
]


class Pushed(Writer):
    """Mostly writes what DuckDB pushes down: a column against constants of its own type."""

    def __init__(self, rng, con):
        super().__init__(rng)
        self.values = {}
        for column in COLUMNS:
            found = con.execute(
                f"SELECT DISTINCT {column}::VARCHAR, typeof({column}) FROM t ORDER BY 1"
            ).fetchall()
            self.values[column] = [f"{quote(text)}::{type}" for text, type in found if text is not None]

    def near(self, column, *extra):
        if column.startswith(('"ts', '"tz', '"day')) and self.rng.random() < 0.4:
            return self.pick(self.constant("moment"), self.constant("moment"), "'infinity'", *extra)
        return self.pick(*self.values[column] or ["NULL"])

    def test(self, depth):
        roll, column = self.rng.random(), self.pick(*COLUMNS, '"f16"', '"f32"', '"f64"')
        if roll < 0.2:
            return self.expand(self.pick(*TEMPLATES["boolean"]), 0)
        if roll < 0.5 and depth:
            left, right = self.test(depth - 1), self.test(depth - 1)
            return f"{self.pick('', '', 'NOT')} ({left}) {self.pick('AND', 'AND', 'OR')} ({right})"
        a, b, c = (self.near(column) for _ in range(3))
        negated, op = self.pick("", "", "NOT"), self.pick(*COMPARISONS)
        return column + self.pick(
            *[f" {op} {self.near(column, quote('12000-01-01'))}"] * 4,
            f" {negated} IN ({a}, {b}, {c})",
            f" {negated} BETWEEN {a} AND {b}",
            f" IS {negated} NULL",
            f" {op} {a} OR {column} {self.pick('IS NULL', f'= {b}', f'> {b}')}",
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_random_queries(db, table, seed):
    rng = random.Random(seed)
    rows = random_table(rng)
    con = duckdb.connect()
    con.from_arrow(rows.set_column(rows.column_names.index("f16"), "f16", rows["f16"].cast("f4"))).create("t")
    con.execute(f"SET TimeZone = '{rng.choice(['UTC', 'America/New_York'])}'")
    grebe.attach(con, {"t": db.create_table(table, rows)})
    assert (
        con.execute("(FROM t EXCEPT ALL FROM grebe.t) UNION ALL (FROM grebe.t EXCEPT ALL FROM t)").fetchall()
        == []
    )

    writer, compared, differences = Pushed(rng, con), 0, []
    for _ in range(QUERIES):
        shape, parts = rng.choice(SHAPES), {"test": f"({writer.test(2)})", "column": rng.choice(COLUMNS)}
        want, got = (
            answer(duckdb.Error, lambda text: con.execute(text).fetchall(), shape.format(t=t, **parts))
            for t in ("t", "grebe.t")
        )
        if isinstance(got, duckdb.Error) and (excused(got) or isinstance(want, duckdb.Error)):
            continue
        if not isinstance(want, duckdb.Error):
            compared += 1
            if got != want:
                differences.append(f"{shape.format(t='t', **parts)}: {str(got)[:300]} for {str(want)[:100]}")
    assert not differences, "\n".join(differences)
    assert compared > QUERIES * 0.8


def excused(error):
    """Whether it is arithmetic that statistics can spare a native table, or is in docs/duckdb.md."""
    own = isinstance(error, duckdb.ConversionException | duckdb.OutOfRangeException)
    refusals = ("DuckDB 1.5 does not say", "DISTINCT_FROM can't be an Arrow Scan Pushdown Filter")
    return own or (duckdb.__version__.startswith("1.") and any(text in str(error) for text in refusals))


def test_nan_and_null(db, table):
    rows = pa.table({"x": [1.0, float("nan"), None, -0.0], "y": [None, 1.0, 2.0, 3.0]})
    con = duckdb.connect()
    con.from_arrow(rows).create("t")
    grebe.attach(con, {"t": db.create_table(table, rows)})
    for test in (f"x {op} {value}::DOUBLE" for op in COMPARISONS for value in ("'nan'", "'inf'", "0")):
        want, got = (
            con.execute(f"SELECT x::VARCHAR FROM {t} WHERE {test}").fetchall() for t in ("t", "grebe.t")
        )
        assert got == want, test
    both = "SELECT sum(y) FROM grebe.t WHERE x <= 'nan'::DOUBLE"
    if duckdb.__version__.startswith("1."):
        with pytest.raises(duckdb.Error, match="write IS NOT NULL instead"):
            con.execute(both).fetchall()
    else:
        assert con.execute(both).fetchall() == [(4.0,)]
