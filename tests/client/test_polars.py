"""`scan_polars` must answer as a frame of the same rows does, and read little."""

import operator
import random
import subprocess

import polars as pl
import pytest
from faults import clips, python
from polars.testing import assert_frame_equal
from test_duckdb import AWKWARD, MB, awkward_table
from test_duckdb_answers import SCALARS
from test_filters import SEEDS, TEXTS, random_table

import grebe

OPERATORS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def predicate(rng, frame, depth):
    if depth and rng.random() < 0.5:
        left, right = predicate(rng, frame, depth - 1), predicate(rng, frame, depth - 1)
        return rng.choice([left & right, left & right, left | right, ~left, ~(left & right)])
    column = rng.choice([*map(pl.col, SCALARS), pl.col("a").struct["b"], pl.col("a").struct["c"].struct["d"]])
    values = frame.select(column).to_series().sample(3, seed=rng.getrandbits(32))
    a, b = (pl.lit(values[i], values.dtype) for i in range(2))
    choices = [rng.choice(OPERATORS)(column, a)] * 4 + [
        column.is_in(values.implode()),
        column.is_in(values.drop_nulls().implode()),
        column.is_between(a, b, rng.choice(["both", "left", "right", "none"])),
        column.is_null(),
        column.is_not_null() & pl.col("flag"),
    ]
    if values.dtype.is_numeric():
        choices += [
            rng.choice(OPERATORS)(column, rng.choice([0, 7, -1, 0.1, 2.5, 2**53 + 1, float("nan")]))
        ] * 4
    if values.dtype.is_float():
        choices.append(column.is_nan())
    if values.dtype == pl.String:
        text = rng.choice(TEXTS)
        choices += [
            column.str.starts_with(text),
            column.str.ends_with(text),
            column.str.contains(text, literal=True),
        ]
    return rng.choice(choices)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_predicates(db, table, seed):
    rng = random.Random(seed)
    rows = random_table(rng)
    lazy = db.create_table(table, rows).scan_polars()
    frame = pl.DataFrame(rows.drop_columns("d18")).with_columns(
        d18=pl.Series(rows["d18"].to_pylist(), dtype=pl.Decimal(18, 4))
    )
    assert_frame_equal(lazy.collect(), frame, check_column_order=False)
    compared = 0
    for _ in range(250):
        test, before, after = (
            predicate(rng, frame, 2),
            rng.choice([None, None, None, 40]),
            rng.choice([None, 5]),
        )

        def ids(source, test=test, before=before, after=after):
            return source.slice(0, before).filter(test).slice(0, after).select("id").collect()["id"].to_list()

        try:
            want = ids(frame.lazy())
        except pl.exceptions.PolarsError:
            continue
        assert ids(lazy) == want, str(test)
        compared += 1
    assert compared > 200


def test_float_constants_keep_every_bit(db, table):
    rng = random.Random(0)
    values = [rng.random() * 10.0 ** rng.randint(-30, 30) for _ in range(40)]
    frame = pl.DataFrame({"double": values, "single": pl.Series(values, dtype=pl.Float32)})
    lazy = db.create_table(table, frame).scan_polars()
    for column in frame:
        for value in column:
            assert len(lazy.filter(pl.col(column.name) == value).collect()) == 1, value


def test_only_what_a_query_needs_is_read(meter):
    wide, column = meter.db["wide"].scan_polars(), pl.col
    for query, want in [
        (wide.head(10), 10),
        (wide.filter(column("score") > 99989.5), 10),
        (wide.filter(column("id").is_in([1, 5, 70_000])), 3),
        (wide.filter(column("id").is_between(5, 14) & (column("id").sin() < 2)), 10),
        (wide.filter(column("caption").str.starts_with("clip 9999")), 11),
        (wide.select("id"), 100_000),
    ]:
        frame, read, rows = meter.cost(query.collect)
        assert len(frame) == rows == want
        assert read < 5 * MB
    count, read, _ = meter.cost(wide.select(pl.len()).collect)
    assert count.item() == 100_000
    assert read < 2 * MB
    frame, read, _ = meter.cost(wide.filter(column("id") > 5).head(3).collect)
    assert frame["id"].to_list() == [6, 7, 8]
    assert read < 50 * MB


def test_a_frame_is_of_one_version_and_can_be_backfilled(t):
    pinned = t.checkout()
    lazy = t.scan_polars(with_row_id=True)
    t.append(clips(5, 100))
    assert len(lazy.join(lazy, on="id").collect()) == 100
    pinned.update(lazy.select("_row_id", twice=2 * pl.col("id")).collect())
    assert t.count_rows("twice = 2 * id") == 100


def test_awkward_types_and_names(db, table):
    frame = awkward_table(db, table).scan_polars().collect()
    for name in AWKWARD.keys() - {"tensor", "map", "long"}:
        assert frame[name].to_list() == AWKWARD[name][0].to_pylist(), name
    sizes = pl.DataFrame(
        {"size": pl.Series(["small", "large"], dtype=pl.Enum(["small", "large"])), 'a"b.c': [1, 2]}
    )
    lazy = db.create_table(table + "_enum", sizes).scan_polars()
    assert lazy.filter(pl.col("size") > "small", pl.col('a"b.c') > 0).collect().rows() == [("large", 2)]
    patterns = {"^a.*$": [1], "*": [2], "ab": [3]}
    assert db.create_table(table + "_names", patterns).scan_polars().collect().rows() == [(1, 2, 3)]


def test_errors_name_their_cause(server):
    lazy = grebe.connect(server.url, retry_seconds=0).create_table("t", clips(3)).scan_polars()
    server.kill()
    with pytest.raises((grebe.UnavailableError, pl.exceptions.ComputeError), match=server.url):
        lazy.collect()


def test_python_exits_with_a_scan_unfinished(tmp_path):
    script = """
        import sys, grebe, polars as pl
        from faults import clips
        lazy = grebe.connect(sys.argv[1]).create_table("t", clips(60_000, dimension=256)).scan_polars()
        print(len(lazy.filter(pl.col("id") > 0).head(3000).collect()))
    """
    done = subprocess.run(python(script, tmp_path), capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stdout, done.stderr) == (0, "3000\n", "")
