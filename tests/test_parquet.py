"""pyarrow and DuckDB read the files that codecs/parquet writes to the same values."""

import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

SAMPLES = ["no_rows", "one_row", "no_nulls", "some_nulls", "all_nulls", "many_chunks", "integers"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("parquet")
    subprocess.check_call(
        ["go", "run", "./codecs/internal/samples", "parquet", path], cwd=Path(__file__).parents[1]
    )
    return path


@pytest.fixture(params=SAMPLES)
def sample(request, directory):
    return directory / f"{request.param}.parquet"


def with_leaves(t, change, uniform=False):
    """Returns t with its leaves changed and, if uniform, all its lists of one kind."""

    def inner(child):
        return with_leaves(child, change, uniform)

    if pa.types.is_struct(t):
        return pa.struct([(field.name, inner(field.type)) for field in t])
    if pa.types.is_map(t):
        return pa.map_(inner(t.key_type), inner(t.item_type))
    if not pa.types.is_nested(t):
        return change(t)
    if pa.types.is_large_list(t) and not uniform:
        return pa.large_list(inner(t.value_type))
    return pa.list_(inner(t.value_type), -1 if uniform else getattr(t, "list_size", -1))


def stored(t):
    """Returns the type that docs/parquet.md promises other readers, in the layout of t."""
    if (pa.types.is_decimal(t) and t.scale < 0) or str(t) in ("day_time_interval", "month_day_nano_interval"):
        return pa.binary(t.byte_width)
    counted = pa.types.is_duration(t) or str(t) in ("date64[ms]", "month_interval")
    return bits(t) if counted or getattr(t, "unit", None) == "s" else t


def meaning(t):
    """Leaves out what Parquet's types do not record."""
    if pa.types.is_timestamp(t):
        return pa.timestamp(t.unit, t.tz and "UTC")
    if pa.types.is_decimal(t):
        return pa.decimal256(t.precision, t.scale)
    return {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(t, t)


def bits(t):
    """Returns integers in place of floats and times, since NaN and year 300000 do not compare."""
    if pa.types.is_floating(t) or pa.types.is_temporal(t):
        return pa.type_for_alias(f"int{t.bit_width}")
    return t


def rows(table, name):
    table = table.select([name])
    own, view = (with_leaves(pa.struct(table.schema), f) for f in (lambda t: t, lambda t: bits(stored(t))))
    if view == own:  # pyarrow's view would lose the length of a list's elements of type null.
        return table.to_pylist()
    return [row for batch in table.to_batches() for row in batch.to_struct_array().view(view).to_pylist()]


def test_pyarrow_reads_the_values(sample):
    written = pa.ipc.open_stream(sample.with_suffix(".arrows")).read_all()
    read = pq.read_table(sample)
    read.validate(full=True)
    assert read.column_names == written.column_names
    for ours, theirs in zip(written.schema, read.schema, strict=True):
        promised = with_leaves(ours.type, lambda t: meaning(stored(t)), uniform=True)
        assert with_leaves(theirs.type, meaning, uniform=True) == promised
        assert rows(read, ours.name) == rows(written, ours.name), ours.type


def test_struct_without_fields(directory):
    written = pa.ipc.open_stream(directory / "oddities.arrows").read_all()
    read = pq.read_table(directory / "oddities.parquet")
    assert read["c0"].to_pylist() == [None if row is None else False for row in written["c0"].to_pylist()]


def test_bounds_hold(sample):
    file = pq.ParquetFile(sample)
    for g in range(file.num_row_groups):
        group, table = file.metadata.row_group(g), file.read_row_group(g)
        for chunk in map(group.column, range(group.num_columns)):
            assert chunk.has_offset_index
            if chunk.path_in_schema not in table.column_names or chunk.statistics is None:
                continue
            column, statistics = table[chunk.path_in_schema], chunk.statistics
            assert statistics.null_count == column.null_count
            if not statistics.has_min_max:
                continue
            if pa.types.is_temporal(column.type):
                column, low, high = column.cast(bits(column.type)), statistics.min_raw, statistics.max_raw
            else:
                low, high = statistics.min, statistics.max
            least, greatest = pc.min_max(column).as_py().values()
            if chunk.physical_type == "BYTE_ARRAY":
                assert low <= least <= greatest <= high
            else:
                assert (low, high) == (least, greatest), column.type


def test_duckdb_reads_the_values(sample, tmp_path):
    """DuckDB has types of its own, so it is held to what it makes of pyarrow's copy of the file."""
    copy = tmp_path / "copy.parquet"
    pq.write_table(pq.read_table(sample), copy, store_schema=False)
    # The samples' millisecond timestamps go beyond the years that DuckDB has.
    names = [field.name for field in pq.read_schema(sample) if not str(field.type).startswith("timestamp[ms")]
    ours, theirs = (duckdb.read_parquet(str(path)).select(*names).to_arrow_table() for path in (sample, copy))
    assert ours.schema == theirs.schema
    for field in ours.schema:
        assert rows(ours, field.name) == rows(theirs, field.name), field.type


@pytest.mark.parametrize("condition", ["c0 = 7", "c0 < -9e18", "c1 >= '🦆🦆'", "c1 = ''", "c1 IS NULL", "c2"])
def test_duckdb_prunes_no_matching_rows(directory, condition):
    path = directory / "many_chunks.parquet"
    expected = duckdb.from_arrow(pq.read_table(path)).filter(condition).count("*").fetchall()
    assert expected != [(0,)]
    assert duckdb.read_parquet(str(path)).filter(condition).count("*").fetchall() == expected
