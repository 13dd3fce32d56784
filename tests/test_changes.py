"""Tables that keep changing, through stock pyarrow."""

import datetime as dt
import decimal
import time
import uuid

import pyarrow as pa
import pytest
from client import serve, version_of


@pytest.fixture
def clips(client, table):
    data = {"key": list("abcde"), "caption": list("ABCDE"), "views": pa.array(range(5), pa.int16())}
    client.append(table, pa.table(data), primary_key=["key"])


def column(client, table, name, **request):
    return client.read(table=table, columns=[name], **request)[name].to_pylist()


def embed(client, table, producer="m1", limit=None, **options):
    pending = {"column": "v", "producer": producer}
    rows = client.read(table=table, columns=["_row_id", "caption"], pending=pending, limit=limit)
    rows = rows.append_column("v", pa.array([[1.0, 2.0]] * rows.num_rows, pa.list_(pa.float32(), 2)))
    return client.backfill(
        table, rows, version_of(rows.schema), producer=producer, inputs=["caption"], **options
    )


def test_corrections_upserts_and_lineage(client, table, clips):
    assert embed(client, table) == {"version": 2, "rows": 5}
    client.backfill(table, pa.table({"key": ["d", "a"], "caption": ["x", None]}), 2)
    client.put(pa.table({"key": ["f", "b", "c"], "caption": ["F", "B", "y"]}), table=table, mode="upsert")

    assert column(client, table, "caption") == [None, "B", "y", "x", "E", "F"]
    assert column(client, table, "views") == [0, 1, 2, 3, 4, None]
    assert column(client, table, "_row_id", keys=["f", "b", "f"]) == [5, 1, 5]
    assert column(client, table, "_producer.v") == ["m1"] * 5 + [None]
    for _ in range(2):
        assert column(client, table, "key", pending={"column": "v"}) == ["a", "c", "d", "f"]
        client.action("compact", table=table)
    coverage = client.action("describe", table=table)["columns"][-1]
    assert (coverage["unwritten"], coverage["stale"], coverage["producers"]) == (1, 3, {"m1": 5})


def test_two_producers_take_an_explicit_choice(client, table, clips, refused):
    embed(client, table)
    with refused("ABORTED", 'would mix values from "m1" (3 rows) and "m2" (2 rows)'):
        embed(client, table, "m2", limit=2)
    embed(client, table, "m2", limit=2, mix_producers=True)
    assert embed(client, table, "m2")["rows"] == 3


@pytest.mark.parametrize(
    ("choice", "expected"), [("keep_newer", ["new", "old"]), ("overwrite", ["old", "old"])]
)
def test_a_refused_backfill_can_be_committed_again(client, table, clips, refused, choice, expected):
    client.backfill(table, pa.table({"key": ["a"], "caption": ["new"]}), 1)
    with refused("ABORTED", 'someone else wrote ["caption"] in row 0'):
        client.backfill(table, pa.table({"key": ["a", "b"], "caption": ["old", "old"]}), 1)
    (staged,) = client.action("uploads", table=table)["uploads"]
    client.action("commit", table=table, uploads=[staged["upload"]], on_conflict=choice)
    assert column(client, table, "caption", limit=2) == expected


@pytest.mark.parametrize(("choice", "expected"), [("keep_newer", "yCDE"), ("overwrite", "yCDEx")])
def test_an_upsert_does_not_undo_a_delete_that_it_missed(client, table, clips, refused, choice, expected):
    client.action("delete", table=table, keys=["a"])
    rows = pa.table({"key": ["a", "b"], "caption": ["x", "y"]})
    with refused("ABORTED", 'deleted the row with key = "a"'):
        client.put(rows, table=table, mode="upsert", read_version=1)
    client.put(rows, table=table, mode="upsert", read_version=1, on_conflict=choice)
    assert column(client, table, "caption") == list(expected)


def test_upserting_whole_rows_leaves_unchanged_groups_alone(client, table, clips, files):
    embed(client, table)
    vectors = {path for path in files("_data") if path.suffix == ".vortex"}
    row = client.read(table=table, keys=["b"]).set_column(1, "caption", pa.array(["new"]))
    client.put(row, table=table, mode="upsert")
    assert client.action("compact", table=table)["files_written"] == 1
    client.action("gc", table=table, retain_seconds=0)
    assert {path for path in files("_data") if path.suffix == ".vortex"} == vectors
    assert client.read(table=table, keys=["b"]).equals(row)


def test_keys_are_enforced(client, table, clips, refused):
    for mode in ["append", "upsert"]:
        with refused("INVALID_ARGUMENT", 'key = "x" appears twice'):
            client.put(pa.table({"key": ["x", "y", "x"]}), table=table, mode=mode)
        with refused("INVALID_ARGUMENT", '"key" is null in row 1'):
            client.put(pa.table({"key": ["x", None]}), table=table, mode=mode)
    with refused("ALREADY_EXISTS", 'key = "c"'):
        client.append(table, pa.table({"key": ["x", "c"]}))
    with refused("NOT_FOUND", 'key = "z"'):
        client.read(table=table, keys=["a", "z"])
    assert client.action("describe", table=table)["version"] == 1


KEYS = [
    (pa.array([2**63 - 1, 2**63 - 2]), 2**63 - 2, [1.0, "1", 2**63]),
    (pa.array([1, 2**64 - 1], pa.uint64()), 2**64 - 1, [-1]),
    (pa.array([1, 2], pa.int8()), 2, [258, True]),
    (pa.array(["a", "(null)"], pa.string_view()), "(null)", [5]),
    (pa.array([b"a", b"\0\xff"]), "AP8=", ["not base64!"]),
    (pa.array([bytes(16), uuid.UUID(int=7).bytes], pa.uuid()), str(uuid.UUID(int=7)), ["AP8="]),
    (pa.array([False, True]), True, [1, "true"]),
    (pa.array([dt.date(2027, 1, 1), dt.date(2027, 1, 2)]), "2027-01-02", ["01/02/2027"]),
    (
        pa.array([0, 1500], pa.timestamp("ms", "UTC")),
        "1970-01-01T01:00:01.5+01:00",
        ["1970-01-01T00:00:01.5001Z"],
    ),
    (pa.array([decimal.Decimal("1.00"), decimal.Decimal("1.01")]), "1.01", ["1.005"]),
    (
        pa.array([1, decimal.Decimal("12345678901234567890123456789012.345678")], pa.decimal128(38, 6)),
        "12345678901234567890123456789012.345678",
        ["x"],
    ),
]


@pytest.mark.parametrize(("values", "second", "bad"), KEYS, ids=[str(case[0].type) for case in KEYS])
def test_keys_are_decoded_by_the_schema(client, table, refused, values, second, bad):
    client.append(table, pa.table({"a": values, "b": [7, 7]}), primary_key=["a", "b"])
    assert column(client, table, "_row_id", keys=[[second, 7], {"b": 7, "a": second}]) == [1, 1]
    for value in bad:
        with refused("INVALID_ARGUMENT", 'column "a"'):
            client.read(table=table, keys=[[value, 7]])
    with refused("INVALID_ARGUMENT", "one value for each"):
        client.read(table=table, keys=[[second]])


def test_deletes_and_changes(client, table, clips, refused):
    for how in [{"keys": ["a", "zz"]}, {"rows": [1, 0]}, {"filter": "views = 2"}]:
        assert client.action("delete", table=table, **how)["rows"] == 1
    with refused("INVALID_ARGUMENT", "exactly one of"):
        client.action("delete", table=table)
    assert client.action("delete", table=table, rows=[]) == {"version": 4, "rows": 0}
    client.put(
        pa.table({"key": ["a", "d"], "caption": ["again", "D"], "views": [0, 9]}), table=table, mode="upsert"
    )
    assert column(client, table, "key") == ["d", "e", "a"]
    assert client.read(table=table, since=3).to_pylist() == [
        {"_row_id": 2, "_change": "delete", "_columns": None},
        {"_row_id": 3, "_change": "update", "_columns": ["views"]},
        {"_row_id": 5, "_change": "insert", "_columns": None},
    ]


def test_a_deleted_row_cannot_fail_a_filter(client, table, refused):
    client.append(table, pa.table({"n": [1] * 20 + [2**62] + [2] * 20}))
    with refused("INVALID_ARGUMENT", "filter"):
        client.read(table=table, filter="n * 4 > 5")
    client.action("delete", table=table, rows=[20])
    assert column(client, table, "n", filter="n * 4 > 5") == [2] * 20
    assert column(client, table, "n", filter="n > 1") == [2] * 20


def test_alter_touches_no_data(client, table, clips, files, refused):
    before = files("_data")
    add = [{"name": "caption", "type": "fixed_size_list<float32>[4]"}]
    client.action(
        "alter", table=table, drop=["caption"], rename={"views": "n"}, add=add, widen={"n": "int64"}
    )
    assert files("_data") == before
    rows = client.read(table=table, filter="n >= 4")
    assert rows.to_pylist() == [{"key": "e", "n": 4, "caption": None}]
    assert rows.schema.types == [pa.string(), pa.int64(), pa.list_(pa.float32(), 4)]
    with refused("INVALID_ARGUMENT", "without loss"):
        client.action("alter", table=table, widen={"n": "int32"})


def test_tags_times_restore_drop_and_gc(client, table, clips, files, refused):
    created = client.action("describe", table=table)["time"]
    client.action("tag", table=table, name="train-v1", version=1)
    client.put(pa.table({"other": [1]}), table=table, mode="overwrite", replace_schema=True)
    assert column(client, table, "key", as_of=created) == list("abcde")
    before = files()
    assert client.action("gc", table=table, retain_seconds=0, dry_run=True)["versions_deleted"] == 1
    assert client.action("gc", table=table)["versions_deleted"] == 0
    assert files() == before
    client.action("gc", table=table, retain_seconds=0)
    with refused("NOT_FOUND", "version 2 has expired"):
        client.read(table=table, version=2)

    client.action("drop", table=table)
    with refused("NOT_FOUND", "was dropped"):
        client.read(table=table)
    assert not list(client.flight.list_flights(table.encode()))
    client.action("restore", table=table, version="train-v1")
    client.append(table, pa.table({"key": ["f"]}))
    assert column(client, table, "_row_id") == [0, 1, 2, 3, 4, 6]
    assert client.action("verify", table=table)["problems"] == []

    client.action("drop", table=table)
    client.action("gc", table=table, retain_seconds=0)
    assert not files("_data")


def test_compaction_moves_columns(client, table, clips):
    before = client.read(table=table)
    client.action("compact", table=table, columns=["caption"], group="text", format="vortex")
    groups = client.action("describe", table=table)["groups"]
    assert [(g["name"], g["format"], g["columns"], g["files"]) for g in groups] == [
        ("default", "parquet", ["key", "views"], 1),
        ("text", "vortex", ["caption"], 1),
    ]
    assert client.read(table=table).equals(before)
    assert client.action("compact", table=table)["files_written"] == 0


def test_the_server_compacts_in_the_background(tmp_path):
    with serve(tmp_path, "--compact-interval", "50ms") as (client, _):
        for i in range(40):
            client.append("t", pa.table({"n": [i]}))
        deadline = time.monotonic() + 30
        while client.action("describe", table="t")["groups"][0]["files"] > 10:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert column(client, "t", "n") == list(range(40))
