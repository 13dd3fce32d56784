"""The official Vortex reader opens the files that codecs/vortex writes to the same values."""

import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
import vortex

SAMPLES = [
    "no_rows",
    "one_row",
    "no_nulls",
    "some_nulls",
    "all_nulls",
    "many_chunks",
    "integers",
    "even_lists",
    "oddities",
]
INTEGERS = {16: pa.int16(), 32: pa.int32(), 64: pa.int64()}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("vortex")
    command = ["go", "run", "./codecs/internal/samples", "vortex", directory]
    subprocess.run(command, cwd=Path(__file__).parent.parent, check=True)
    assert sorted(path.stem for path in directory.glob("*.vortex")) == sorted(SAMPLES)
    return directory


def is_list(t):
    return isinstance(t, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.MapType)


def logical(t):
    """Describes an Arrow type as far as Vortex's types tell it from others."""
    if pa.types.is_struct(t):
        return [(field.name, logical(field.type)) for field in t]
    if is_list(t):
        return ("list", getattr(t, "list_size", None), logical(t.field(0).type))
    if pa.types.is_decimal(t):
        return ("decimal", t.precision, t.scale)
    if str(t) == "month_interval":
        return "int32"
    if "binary" in str(t) or "interval" in str(t):
        return "binary"
    return "string" if "string" in str(t) else str(t)


def exact(t):
    """Returns a view of t whose Python values are its bits, so that NaN and year 300000 compare."""
    if pa.types.is_struct(t):
        return pa.struct([(field.name, exact(field.type)) for field in t])
    if pa.types.is_fixed_size_list(t):
        return pa.list_(exact(t.value_type), t.list_size)
    if is_list(t):
        return (pa.large_list if pa.types.is_large_list(t) else pa.list_)(exact(t.field(0).type))
    if logical(t) == "binary" and "interval" in str(t):
        return pa.binary(t.byte_width)
    if pa.types.is_floating(t) or pa.types.is_temporal(t):
        return INTEGERS[t.bit_width]
    return t


def values(table, name):
    """Returns a column's values. pyarrow has no array class for some intervals, so it goes by batch."""
    view = pa.struct([(name, exact(table.schema.field(name).type))])
    batches = [batch.to_struct_array() for batch in table.select([name]).to_batches()]
    # pyarrow's view of a list of type null loses elements, so it is avoided where it changes nothing.
    return [row[name] for b in batches for row in (b if b.type == view else b.view(view)).to_pylist()]


@pytest.mark.parametrize("sample", SAMPLES)
def test_official_reader_agrees(samples, sample):
    expected = pa.ipc.open_stream(samples / f"{sample}.arrows").read_all()
    file = vortex.open(str(samples / f"{sample}.vortex"))
    actual = file.to_arrow().read_all()
    actual.validate(full=True)
    assert len(file) == len(actual) == len(expected)
    assert actual.column_names == expected.column_names
    for field in expected.schema:
        assert logical(actual.schema.field(field.name).type) == logical(field.type)
        assert values(actual, field.name) == values(expected, field.name), field.type


@pytest.mark.parametrize("sample", ["some_nulls", "many_chunks", "even_lists"])
def test_official_reader_takes_rows(samples, sample):
    expected = pa.ipc.open_stream(samples / f"{sample}.arrows").read_all()
    step = len(expected) // 20
    rows = range(3, len(expected), step)
    file = vortex.open(str(samples / f"{sample}.vortex"))
    actual = file.scan(indices=vortex.array(pa.array(rows, pa.uint64()))).to_arrow().read_all()
    for name in expected.column_names:
        assert values(actual, name) == values(expected, name)[3::step]
