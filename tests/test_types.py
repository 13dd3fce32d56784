"""What pyarrow, pandas and Polars send comes back as it was."""

import datetime as dt
import decimal
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

NOW = dt.datetime(2027, 1, 2, 3, 4, 5)
D = decimal.Decimal
SPARSE = pa.struct([("indices", pa.list_(pa.uint32())), ("values", pa.list_(pa.float32()))])
NUMBERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
NUMBERS += [pa.float16(), pa.float32(), pa.float64()]
TEXT = [pa.string(), pa.large_string(), pa.string_view()]
BYTES = [pa.binary(), pa.large_binary(), pa.binary_view()]
UNITS = ["s", "ms", "us", "ns"]
ARRAYS = [
    pa.nulls(3),
    pa.array([[], None, [None]]),
    pa.array([{"a": None}, None, {"a": None}]),
    pa.nulls(3).dictionary_encode(),
    pa.array([True, None, False]),
    pa.array([2**64 - 1, None, 2**53 + 1], pa.uint64()),
    *(pa.array([1, None, 100]).cast(t) for t in NUMBERS),
    *(pa.array(["", None, "größer than twelve bytes 🎬"], t) for t in TEXT),
    *(pa.array([b"", None, b"\x00\xff" * 20], t) for t in BYTES),
    pa.array([b"abc", None, b"\0\0\0"], pa.binary(3)),
    *(pa.array([NOW, None, NOW], pa.timestamp(u, tz)) for u in UNITS for tz in [None, "UTC", "Asia/Tokyo"]),
    *(pa.array([1, None, -5], pa.duration(u)) for u in UNITS),
    *(pa.array([NOW.date(), None, dt.date(1, 1, 1)], t) for t in [pa.date32(), pa.date64()]),
    *(pa.array([NOW.time(), None, dt.time()], t) for t in [pa.time32("s"), pa.time32("ms"), pa.time64("ns")]),
    pa.array([(1, 2, 3), None, (-1, 0, 5)], pa.month_day_nano_interval()),
    *(
        pa.array([D("1.25"), None, D("-999.99")], t(9, 2))
        for t in [pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256]
    ),
    *(
        pa.array([["a", None], None, []], t(pa.string()))
        for t in [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]
    ),
    *(pa.array([[1, 2], None, [None, 4]], pa.list_(pa.int8(), 2)).cast(pa.list_(t, 2)) for t in NUMBERS),
    pa.array([[1, 2], None, [3, 4]], pa.list_(pa.field("x", pa.float32(), False, {"k": "v"}), 2)),
    pa.array([[1.0], None, [2.0, 3.0]], pa.list_(pa.field("element", pa.float64()))),
    pa.array([[[1, 2], [3, 4]], None, []], pa.list_(pa.list_(pa.float32(), 2))),
    pa.array([{"indices": [1, 9], "values": [0.5, 1]}, None, {"indices": [], "values": []}], SPARSE),
    pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int64())),
    pa.array([[(1, 0.5)], None, []], pa.map_(pa.int32(), pa.float32(), keys_sorted=True)),
    pa.array([{"a.b": 1, "c": {"d": ["x"]}}, None, {"a.b": None, "c": None}]),
    pa.array(["a", None, "b"]).dictionary_encode(),
    pa.DictionaryArray.from_arrays(pa.array([2, None, 0], pa.int8()), ["low", "mid", "high"], ordered=True),
    pa.array([["a", "b"], None, ["b"]], pa.list_(pa.dictionary(pa.int32(), pa.string()))),
    pa.RunEndEncodedArray.from_arrays(pa.array([2, 3], pa.int32()), ["a", None]),
    pa.array([uuid.uuid4().bytes, None, bytes(16)], pa.uuid()),
    pa.array(['{"a": 1}', None, "[]"], pa.json_()),
    pa.array([1, None, 0], pa.bool8()),
    pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12, dtype=np.float32).reshape(3, 2, 2)),
]


@pytest.mark.parametrize("layout", [{}, {"format": "parquet"}, {"format": "vortex"}], ids=str)
@pytest.mark.parametrize("values", ARRAYS, ids=lambda a: str(a.type))
def test_type_round_trips(client, table, values, layout):
    sent = pa.table([values], pa.schema([pa.field("v", values.type, metadata={"unit": "µm"})]))
    client.append(table, sent, **layout)
    client.append(table, sent.slice(1), **layout)
    expected = values.to_pylist() + values.to_pylist()[1:]

    scanned = client.read(table=table)
    scanned.validate(full=True)
    assert scanned.schema.field(0).equals(sent.schema.field(0), check_metadata=True)
    assert scanned["v"].to_pylist() == expected
    rows = [4, 0, 1, 4, 2]
    assert client.read(table=table, rows=rows)["v"].to_pylist() == [expected[i] for i in rows]
    nulls = client.read(table=table, filter="v IS NULL", columns=["_row_id"])["_row_id"].to_pylist()
    assert nulls == [i for i, v in enumerate(expected) if v is None]


def test_pandas_frame_round_trips_without_its_unnamed_index(client, table):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 3], dtype="Int64"),
            "text": ["a", None, "c"],
            "kind": pd.Categorical(["y", "x", "y"]),
            "size": pd.Categorical(["S", "L", "S"], categories=["S", "M", "L"], ordered=True),
            "at": pd.date_range("2027-01-01", periods=3, tz="Europe/Paris"),
            "month": pd.period_range("2027-01", periods=3, freq="M"),
            "span": pd.interval_range(0, 3),
        },
        index=[10, 5, 7],
    )
    client.append(table, pa.Table.from_pandas(frame))
    client.append(table, pa.Table.from_pandas(frame.reset_index(drop=True)))
    expected = pd.concat([frame, frame], ignore_index=True)
    pd.testing.assert_frame_equal(client.read(table=table).to_pandas(), expected)


def test_pandas_named_index_is_kept(client, table):
    frame = pd.DataFrame({"x": [1.5, 2.5]}, index=pd.Index(["a", "b"], name="key"))
    client.append(table, pa.Table.from_pandas(frame))
    pd.testing.assert_frame_equal(client.read(table=table).to_pandas(), frame)


@pytest.mark.parametrize("level", [pl.CompatLevel.oldest(), pl.CompatLevel.newest()], ids=["old", "new"])
def test_polars_frame_round_trips(client, table, level):
    frame = pl.DataFrame(
        {
            "text": ["a", None, "a rather long string value"],
            "kind": pl.Series(["y", None, "x"], dtype=pl.Categorical),
            "size": pl.Series(["L", None, "S"], dtype=pl.Enum(["S", "M", "L"])),
            "tags": [["a"], None, []],
            "vector": pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Float32, 2)),
            "box": [{"w": 1, "s": "x"}, None, {"w": None, "s": None}],
            "at": [NOW, None, NOW],
            "nothing": [None, None, None],
        }
    )
    client.append(table, frame.to_arrow(compat_level=level))
    back = pl.from_arrow(client.read(table=table))
    assert back.schema == frame.schema
    assert back.equals(frame)


def test_small_dictionary_indexes_survive_more_values_than_they_can_count(client, table):
    words = [f"w{i}" for i in range(300)]
    for start in range(0, 300, 100):
        part = pa.array(words[start : start + 100]).cast(pa.dictionary(pa.int8(), pa.string()))
        client.append(table, pa.table({"w": part}))
    assert client.read(table=table)["w"].to_pylist() == words


def test_ordered_categories_cannot_change_order(client, table, refused):
    def sizes(categories):
        return pa.Table.from_pandas(pd.DataFrame({"s": pd.Categorical(["S"], categories, ordered=True)}))

    client.append(table, sizes(["S", "L"]))
    with refused("INVALID_ARGUMENT", "ordered categories"):
        client.append(table, sizes(["L", "S"]))


def test_plain_lists_get_the_vector_layout_and_are_cast_to_an_existing_column(client, table):
    vectors = np.random.default_rng(0).random((50, 8))
    fixed = pa.FixedSizeListArray.from_arrays(vectors.astype(np.float32).ravel(), 8)
    client.append(table, pa.table({"fixed": fixed, "plain": list(vectors)}))
    client.append(table, pa.Table.from_pandas(pd.DataFrame({"fixed": list(vectors), "plain": list(vectors)})))

    groups = client.action("describe", table=table)["groups"]
    assert [(g["columns"], g["format"]) for g in groups] == [(["fixed"], "vortex"), (["plain"], "vortex")]
    back = client.read(table=table)
    assert back["fixed"].equals(pa.chunked_array([fixed, fixed]))
    assert back["plain"].to_pylist() == vectors.tolist() * 2


def test_a_declared_dimension_constrains_a_plain_list(client, table, refused):
    client.append(table, pa.table({"v": [[1.0, 2.0]]}), dimensions={"v": 2})
    assert client.read(table=table).schema.field("v").type == pa.list_(pa.float64(), 2)
    with refused("INVALID_ARGUMENT", 'column "v", row 1'):
        client.append(table, pa.table({"v": [[1.0, 2.0], [3.0]]}))


def test_unions_are_refused_by_name(client, table, refused):
    union = pa.UnionArray.from_sparse(pa.array([0], pa.int8()), [pa.array([1])])
    with refused("UNIMPLEMENTED", "union"):
        client.append(table, pa.table({"u": union}))


def frame(**columns):
    return pa.Table.from_pandas(pd.DataFrame(columns))


def test_a_named_range_index_is_not_lost(client, table, refused):
    indexed = pd.DataFrame({"s": ["a", "b"]}, index=pd.RangeIndex(100, 102, name="clip_id"))
    with refused("INVALID_ARGUMENT", "preserve_index=True"):
        client.append(table, pa.Table.from_pandas(indexed))
    client.append(table, pa.Table.from_pandas(indexed, preserve_index=True))
    assert client.read(table=table).to_pandas().index.tolist() == [100, 101]


def test_pandas_dtypes_follow_the_columns(client, table):
    client.append(
        table, frame(s=["a", "b"], n=pd.array([1, None], "Int8"), kept=pd.array([1, None], "Int64"))
    )
    client.action("alter", table=table, drop=["s"], widen={"n": "int64"}, rename={"kept": "k"})
    client.backfill(table, pa.table({"_row_id": [0, 1], "s": [1.5, 2.5], "n": [1000, 1]}), 2)
    client.backfill(table, frame(_row_id=[1], big=pd.array([2**60 + 1], "Int64")), 3)
    back = client.read(table=table).to_pandas()
    assert (back["s"].tolist(), back["n"].tolist(), back["big"][1]) == ([1.5, 2.5], [1000, 1], 2**60 + 1)
    assert back["k"].dtype == "Int64"


def test_pandas_labels_and_cuts_can_be_read(client, table):
    bins = pd.cut([1, 5], [0, 2, 9])
    client.append(table, pa.Table.from_pandas(pd.DataFrame({0: [1, 2], 1: bins})))
    back = client.read(table=table, columns=["_row_id", "0", "1"]).to_pandas()
    assert (back["0"].tolist(), back["1"].tolist()) == ([1, 2], list(bins))


@pytest.mark.parametrize("nothing", [None, []], ids=str)
def test_the_first_values_give_an_all_null_column_its_type(client, table, nothing):
    client.append(table, pa.table({"n": [1], "v": [nothing]}))
    client.append(table, pa.table({"n": [2], "v": [[1.0, 2.0]]}))
    assert client.read(table=table)["v"].to_pylist() == [nothing, [1.0, 2.0]]
    assert [g["format"] for g in client.action("describe", table=table)["groups"]] == ["parquet", "vortex"]


def test_empty_and_all_null_shards_commit_in_any_order(client, table, refused):
    client.append(table, frame(s=["a", "b"]))
    client.append(table, frame(s=[np.nan]))
    with refused("INVALID_ARGUMENT", 'column "s"'):
        client.append(table, frame(s=[1.5]))
    shards = [frame(_row_id=[], w=[]), frame(_row_id=[0], w=[None]), frame(_row_id=[1], w=["x"])]
    uploads = [client.backfill(table, shard, 2, stage=True)["upload"] for shard in shards]
    client.action("commit", table=table, uploads=uploads)
    assert client.read(table=table).to_pydict() == {"s": ["a", "b", None], "w": [None, "x", None]}
