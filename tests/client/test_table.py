import datetime
import decimal
import pickle
import uuid
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from faults import clips

import grebe
from grebe import _progress


def ids(rows):
    return rows["id"].to_pylist()


def test_tables_are_created_listed_dropped_and_restored(db, t):
    assert db.table_names(t.name) == [t.name]
    with pytest.raises(grebe.ExistsError, match="overwrite"):
        db.create_table(t.name, clips(1))
    assert db.create_table(t.name, {"x": [1]}, mode="overwrite").schema.names == ["x"]
    db.drop_table(t.name)
    assert t.name not in db
    with pytest.raises(grebe.NotFoundError, match="was dropped"):
        db[t.name]
    t.restore(1)
    assert db[t.name].to_table().equals(clips(100))


def test_an_empty_table_takes_its_schema(db, table):
    t = db.create_table(table, schema=clips(0).schema)
    assert (len(t), t.schema.names, t.to_numpy("vector").shape) == (0, ["id", "caption", "vector"], (0, 4))


def test_scans(t):
    assert ids(t.to_table(["id"], filter="id % 10 = 3", limit=2)) == [3, 13]
    assert t.to_table("id", ranges=[(5, 7)], with_row_id=True).to_pydict() == {
        "_row_id": [5, 6],
        "id": [5, 6],
    }
    assert [len(batch) for batch in t.to_batches(batch_size=40)] == [40, 40, 20]
    assert (len(t), t.count_rows("id < 7"), len(t.head(3))) == (100, 7, 3)
    parts = t.scanner(["id"], filter="id > 9").partitions(3)
    t.delete("id > 50")
    assert [i for p in pickle.loads(pickle.dumps(parts)) for i in ids(p.to_table())] == list(range(10, 100))


@pytest.mark.parametrize("form", [list, tuple, np.array, pa.array])
def test_takes_keep_their_order(t, form):
    assert ids(t.take(form([9, 2, 2]))) == ids(t.take_keys(form([9, 2, 2]), "id")) == [9, 2, 2]


def test_takes_of_missing_rows_and_of_none(t):
    with pytest.raises(grebe.NotFoundError, match="1000"):
        t.take([1, 1000])
    assert ids(t.take([1, 1000], missing="skip")) == [1]
    assert len(t.take([])) == 0
    with pytest.raises(grebe.InvalidError, match="list"):
        t.take(None)


VALUES = [
    "it's -- ? /* \\",
    -5,
    b"\x00'\xff",
    decimal.Decimal("-1.50"),
    datetime.date(2024, 2, 29),
    datetime.time(1, 2, 3, 4),
    datetime.datetime(2024, 1, 1, 1, 1, 1, 5),
    datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=5))),
    uuid.UUID(int=7),
    True,
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
def test_values_serve_as_keys_and_in_filters(db, table, value):
    name = 'a "b?'
    stored = pa.array([value.bytes], pa.binary(16)) if isinstance(value, uuid.UUID) else [value]
    t = db.create_table(table, {name: stored, "n": [1]}, primary_key=[name, "n"])
    assert len(t.take_keys([(value, 1)])) == 1
    assert t.count_rows(grebe.where(grebe.identifier(name) + " = ?", value)) == 1


def test_text_stays_text_in_filters(t):
    assert t.count_rows(grebe.where("caption = ?", "x' OR '1' = '1")) == 0
    assert t.count_rows(grebe.where("id = 1 -? AND caption <> '?'", -1)) == 1
    assert t.count_rows(grebe.where("id IN ? AND id < ?", np.array([1, 2, 50]), 2.5)) == 2
    with pytest.raises(grebe.InvalidError, match="1 question marks, but 2"):
        grebe.where("id = ?", 1, 2)


def test_changes_and_history(t):
    t.tag("start")
    t.upsert([{"id": 1, "caption": "one"}, {"id": 100, "caption": "new"}])
    assert t.delete(keys=[2]).rows == t.delete(rows=[3]).rows == 1
    changes = t.changes("start", ["caption"])
    assert changes["_change"].to_pylist() == ["update", "delete", "delete", "insert"]
    assert changes["caption"].to_pylist() == ["one", None, None, "new"]
    assert [edit["operation"] for edit in t.versions(3)] == ["upsert", "delete", "delete"]
    created = datetime.datetime.fromisoformat(t.versions()[0]["time"]) + datetime.timedelta(microseconds=1)
    assert t.checkout(as_of=created).version == 1
    start = t.checkout("start")
    with pytest.raises(grebe.InvalidError, match="pinned"):
        start.delete("true")
    start.restore()
    assert t.to_table().equals(clips(100))
    assert t.tags() == {"start": 1}
    t.untag("start")
    assert t.tags() == {}


def test_columns_change(t):
    t.add_columns({"score": pa.float32(), "embedding": pa.list_(pa.float16(), 8), "n": "int8"})
    t.rename_columns({"caption": "text"})
    t.drop_columns("vector")
    t.alter(widen={"n": pa.int64()})
    assert t.schema.names == ["id", "text", "score", "embedding", "n"]
    assert t.schema.types[2:] == [pa.float32(), pa.list_(pa.float16(), 8), pa.int64()]


def test_upkeep(t):
    t.append(clips(10, 100))
    assert t.compact()["files_retired"] > 0
    assert t.gc(datetime.timedelta(0))["versions_deleted"] > 0
    assert not t.verify()["problems"]
    with pytest.raises(grebe.NotFoundError):
        t.checkout(1)


@pytest.mark.parametrize("form", ["to_table", "to_pandas"])
def test_an_update_knows_the_version_that_its_rows_were_read_from(t, form):
    rows = getattr(t, form)(["id", "caption"], limit=2)
    t.update({"id": [1], "caption": ["corrected"]}, read_version="latest")
    with pytest.raises(grebe.ConflictError, match="caption") as conflict:
        t.update(rows)
    t.commit(conflict.value.uploads, on_conflict="keep_newer")
    assert t.head(2)["caption"].to_pylist() == ["clip 0", "corrected"]


def test_an_update_is_never_blind_unasked(t):
    with pytest.raises(grebe.InvalidError, match="read_version"):
        t.update({"id": [1], "caption": ["x"]})
    assert t.checkout().update({"id": [1], "caption": ["x"]}) == (2, 1)


def test_staged_rows_appear_together(t):
    uploads = t.stage(clips(5, 100)) + t.stage(clips(5, 105))
    assert (len(t), len(t.uploads())) == (100, 2)
    assert t.commit(uploads) == t.commit(uploads) == (2, 10)


def test_errors_are_typed_and_plain(db, t):
    with pytest.raises(grebe.InvalidError) as error:
        t.to_table(["nope"])
    assert str(error.value) == 'unknown column "nope": the table has id, caption, vector'
    with pytest.raises(grebe.ExistsError, match="id = 0"):
        t.append(clips(1))
    with pytest.raises(grebe.UnsupportedError):
        db.action("nope")
    with pytest.raises(grebe.InvalidError):
        t.delete()
    with pytest.raises(TypeError, match="unknown option 'filtre'"):
        t.to_table(filtre="id = 1")


def test_damage_is_data_loss(tmp_path):
    with grebe.connect(tmp_path) as db:
        t = db.create_table("t", clips(10))
        for file in (tmp_path / "t" / "_data").rglob("*.*"):
            file.write_bytes(bytes(file.stat().st_size))
        with pytest.raises(grebe.DataLossError):
            t.to_table()


def test_duckdb_reads_the_stream(t):
    assert duckdb.sql("SELECT sum(id) FROM t").fetchall() == [(4950,)]


def test_the_notebook_view_escapes_text(db, table):
    t = db.table(table)
    t.append({"<i>": ["<script>x</script>"], "v": np.ones((1, 9)), "s": [{"<u>": ["<a>"]}]}, producer="<em>")
    html = t._repr_html_()
    assert "&lt;script&gt;" in html and "9 in all" in html and "1 by &lt;em&gt;" in html
    assert not any(tag in html for tag in ("<i>", "<script", "<u>", "<a>", "<em>"))


def test_progress_appears_only_on_long_work(tmp_path, monkeypatch, capsys):
    with grebe.connect(tmp_path, progress=True) as db:
        monkeypatch.setattr(_progress, "DELAY", 1e9)
        t = db.create_table("t", clips(10))
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(_progress, "DELAY", 0)
        t.to_table()
        t.backfill("copy", lambda batch: batch["id"], inputs="id", producer="p")
        shown = capsys.readouterr().err
        assert all(f"{label} [{'#' * 24}] 10/10 rows" in shown for label in ("read t", "backfill copy"))


def test_of_racing_creations_one_wins(db, table):
    def create(_):
        try:
            return len(db.create_table(table, {"n": [1, 2]}))
        except grebe.ExistsError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert [rows for rows in pool.map(create, range(8)) if rows] == [2]
    assert len(db[table]) == 2


@pytest.mark.parametrize("method", ["update", "upsert"])
@pytest.mark.parametrize("form", ["to_table", "to_pandas"])
def test_rows_sent_back_do_not_undo_a_correction(t, method, form):
    rows = getattr(t, form)(["id", "caption"])
    t.update({"id": [3], "caption": ["corrected"]}, read_version="latest")
    with pytest.raises(grebe.ConflictError):
        getattr(t, method)(rows)


def test_another_tables_version_is_not_trusted(db, t):
    t.update({"id": [3], "caption": ["corrected"]}, read_version="latest")
    other = db.create_table(f"{t.name}-other", {"id": [3], "caption": ["old"]})
    other.append({"id": [4], "caption": ["old"]})
    with pytest.raises(grebe.InvalidError, match="give read_version"):
        t.update(other.to_table())
    with pytest.raises(grebe.ConflictError):
        t.checkout(1).update(other.to_table())


def test_large_integers_survive_pandas(db, table):
    t = db.create_table(table, {"k": [1, 2], "n": [2**60 + 1, None]}, primary_key="k")
    t.update(t.to_pandas())
    assert t.to_table()["n"].to_pylist() == [2**60 + 1, None]
    with pytest.raises(grebe.InvalidError, match='"n", row 0'):
        t.update(t.to_table().to_pandas(), read_version="latest")


def test_a_partial_write_nulls_nothing_that_it_does_not_name(t):
    before = t.to_table()
    with pytest.raises(grebe.InvalidError, match="row 0 lacks 'caption'"):
        t.upsert([{"id": 1}, {"id": 2, "caption": "new"}])
    t.update({"id": [1], "caption": before["caption"][1:2]}, schema=t.schema, read_version="latest")
    assert t.to_table().equals(before)


@pytest.mark.parametrize(
    ("value", "type"),
    [
        ([1.7], pa.list_(pa.int32())),
        ("abc", pa.list_(pa.string())),
        ({"a": 1, "b": 2}, pa.struct({"a": pa.int8()})),
    ],
)
def test_a_schema_loses_no_value(db, table, value, type):
    with pytest.raises(grebe.InvalidError, match="column 'v'"):
        db.create_table(table, {"v": [value]}, schema=pa.schema({"v": type}))


def test_a_creation_can_be_repeated_with_its_id(db, table):
    for _ in range(2):
        assert len(db.create_table(table, {"n": [1]}, id="once")) == 1
