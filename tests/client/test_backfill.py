import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from faults import clips, python

import grebe


class Model:
    """Embeds an id as [id, scale]. It raises on the bad ones, and is interrupted at stop."""

    def __init__(self, scale=1, bad=(), stop=None):
        self.scale, self.bad, self.stop, self.seen = scale, set(bad), stop, []

    def __call__(self, batch):
        ids = batch["id"].to_pylist()
        if self.stop in ids:
            raise KeyboardInterrupt
        if self.bad.intersection(ids):
            raise ValueError("unreadable")
        self.seen += ids
        return np.array([[i, self.scale] for i in ids], np.float32)


def embed(t, model, producer="m1", **options):
    options = {"checkpoint_rows": 20, "batch_size": 8, **options}
    return t.backfill("embedding", model, inputs=["id", "caption"], producer=producer, **options)


def interrupt(t, stop=50, bad=(), **options):
    with pytest.raises(KeyboardInterrupt):
        embed(t, Model(bad=bad, stop=stop), **options)


def test_only_pending_rows_are_computed(t):
    assert embed(t, Model) == grebe.BackfillResult(2, 100, 0, [])
    assert t.to_numpy("embedding").tolist() == [[i, 1] for i in range(100)]
    assert embed(t, Model(bad=range(100))) == grebe.BackfillResult(2, 0, 0, [])
    t.append(clips(2, 100))
    t.update({"id": [7], "caption": ["corrected"]}, read_version="latest")
    embed(t, model := Model())
    assert model.seen == [7, 100, 101]
    assert embed(t, Model(2), "m2").rows == 102
    assert t.describe()["columns"][-1]["producers"] == {"m2": 102}


def test_a_filter_and_a_type(t):
    options = {"filter": "id < 2", "type": pa.int8()}
    t.backfill("n", lambda b: pc.utf8_length(b["caption"]), inputs="caption", producer="len", **options)
    assert t.head(3)["n"].equals(pa.chunked_array([[6, 6, None]], pa.int8()))


@pytest.mark.parametrize("form", [dict, pa.record_batch, pa.table, pd.DataFrame, pl.DataFrame])
def test_the_column_can_come_in_a_frame(t, form):
    t.backfill("copy", lambda b: form({"other": b["id"], "copy": b["id"]}), inputs="id", producer="p")
    assert t.count_rows("copy = id") == 100 and "other" not in t.schema.names


def test_a_model_may_reuse_its_buffer(t):
    buffer = np.zeros((8, 2), np.float32)

    def fn(batch):
        buffer[: len(batch)] = Model()(batch)
        return buffer[: len(batch)]

    embed(t, fn)
    assert t.to_numpy("embedding")[:, 0].tolist() == list(range(100))


def test_a_killed_process_loses_only_its_unfinished_part(tmp_path):
    script = """
        import os, sys, grebe, numpy as np
        def fn(batch):
            if batch["id"][0].as_py() >= 48:
                os.kill(os.getpid(), 9)
            return np.zeros((len(batch), 2), np.float32)
        grebe.connect(sys.argv[1])["t"].backfill(
            "embedding", fn, inputs=["id", "caption"], producer="m1", checkpoint_rows=20, batch_size=8)
    """
    t = grebe.connect(tmp_path).create_table("t", clips(100))
    assert subprocess.run(python(script, tmp_path)).returncode == -9
    assert t.version == 1
    assert embed(t, model := Model(), checkpoint_rows=7) == grebe.BackfillResult(2, 100, 40, [])
    assert model.seen == list(range(40, 100))
    assert t.uploads() == []


def test_changes_before_a_resume_are_respected(t):
    interrupt(t)
    t.append(clips(1, 100))
    t.delete("id = 3 OR id = 60")
    t.update({"id": [5, 70], "caption": ["a", "b"]}, read_version="latest")
    embed(t, model := Model())
    assert model.seen == [i for i in range(40, 101) if i != 60]
    assert t.to_table("id", pending="embedding")["id"].to_pylist() == [5]


def test_other_jobs_do_not_resume_it(t):
    interrupt(t)
    assert embed(t, Model(), "m2").resumed_rows == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.overwrite(clips(100), replace_schema=True),
        lambda t: t.drop_columns("embedding"),
        lambda t: (embed(t, Model(), resume=False), embed(t, Model(), "m2")),
    ],
    ids=["overwrite", "drop column", "finished by another call"],
)
def test_checkpoints_that_no_longer_apply_are_ignored(t, change):
    t.add_columns({"embedding": pa.list_(pa.float32(), 2)})
    interrupt(t)
    change(t)
    result = embed(t, Model())
    assert (result.rows, result.resumed_rows) == (100, 0)


def test_overlapping_checkpoints_are_committed_once(t):
    interrupt(t, stop=70)
    interrupt(t, stop=30, checkpoint_rows=25, resume=False)
    result = embed(t, Model())
    assert (result.rows, result.resumed_rows) == (100, 45)
    assert t.to_numpy("embedding")[:, 0].tolist() == list(range(100))


def test_failed_rows_are_reported_and_stay_pending(t):
    interrupt(t, bad=[0, 13])
    with pytest.warns(UserWarning, match="failed on 2 rows, first on row ID 13 with ValueError"):
        result = embed(t, Model(bad=[13, 99]))
    assert (result.rows, result.resumed_rows) == (98, 38)
    assert result.failures == [(13, "ValueError: unreadable"), (99, "ValueError: unreadable")]
    embed(t, model := Model())
    assert model.seen == [13, 99]


def test_many_scattered_failures_are_all_remembered(db, table):
    t = db.create_table(table, clips(600))
    interrupt(t, stop=400, bad=range(0, 600, 2), checkpoint_rows=300, max_failures=None)
    assert len(t.uploads()) > 1
    assert embed(t, model := Model()).resumed_rows == 150
    assert model.seen == [*range(0, 300, 2), *range(300, 600)]


def test_a_broken_function_stops_the_job(t):
    with pytest.raises(grebe.BackfillError, match="max_failures=5") as error:
        embed(t, lambda batch: batch["nope"], max_failures=5)
    assert isinstance(error.value.__cause__, KeyError)
    assert (len(error.value.failures), t.version) == (6, 1)


def test_a_new_model_is_published_only_whole(t):
    embed(t, Model())
    with pytest.raises(grebe.ConflictError, match=r"(?s)would mix.*row ID 13"):
        embed(t, Model(2, bad=[13]), "m2")
    assert embed(t, model := Model(2), "m2").rows == 100
    assert model.seen == [13]


def test_a_correction_made_meanwhile_is_not_lost(t):
    t.add_columns({"embedding": pa.list_(pa.float32(), 2)})

    def meddling(batch):
        if batch["id"][0].as_py() == 0:
            t.update({"id": [90], "embedding": [[-1.0, -1.0]]}, read_version="latest")
        return Model()(batch)

    with pytest.raises(grebe.ConflictError, match="90"):
        embed(t, meddling)
    assert embed(t, Model(bad=range(100)), on_conflict="keep_newer").resumed_rows == 100
    assert t.to_numpy("embedding")[89:92, 0].tolist() == [89, -1, 91]


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda b: np.ones((3, 2)), "returned 3 values for the 8 rows from ID 0"),
        (
            lambda b: np.ones((len(b), 2 + (b["id"][0].as_py() >= 28))),
            "row ID 28: expected dimension 2, got 3",
        ),
        (lambda b: ["x" if i == 45 else i for i in b["id"].to_pylist()], "row ID 45"),
        (lambda b: None, "needs a value for each row"),
    ],
)
def test_bad_results_name_the_column_and_row(t, fn, message):
    with pytest.raises(grebe.InvalidError, match=f"'embedding'.*{message}"):
        embed(t, fn)


def test_parts_of_different_types_ask_for_one(t):
    def fn(batch):
        return [0 if i < 20 else 0.5 for i in batch["id"].to_pylist()]

    with pytest.raises(grebe.InvalidError, match="pass type"):
        embed(t, fn)
    assert embed(t, fn, type=pa.float64()).rows == 100


def test_the_servers_refusal_names_the_row_id(t):
    def fn(batch):
        return [[0.0] * (3 if i == 45 else 4) for i in batch["id"].to_pylist()]

    with pytest.raises(grebe.InvalidError, match='"vector", row ID 45: expected dimension 4, got 3'):
        t.backfill("vector", fn, inputs="id", producer="p", checkpoint_rows=20)


def correct(t, id):
    t.update({"id": [id], "embedding": [[-1.0, -1.0]]}, read_version="latest")


def test_corrections_outlast_later_runs_of_their_producer(t):
    embed(t, Model())
    correct(t, 7)
    t.append(clips(1, 100))
    assert embed(t, Model()).rows == 1
    assert t.to_numpy("embedding")[7, 0] == -1
    assert embed(t, Model(), keep_corrections=False).rows == 1
    correct(t, 7)
    assert embed(t, Model(), "m2").rows == 101


def test_a_correction_made_after_a_crash_outlasts_the_resume(t):
    t.add_columns({"embedding": pa.list_(pa.float32(), 2)})
    interrupt(t)
    correct(t, 90)
    assert embed(t, Model()).rows == 99
    assert t.to_numpy("embedding")[89:92, 0].tolist() == [89, -1, 91]


def test_checkpoints_of_a_replaced_input_are_ignored(t):
    interrupt(t)
    t.drop_columns("caption")
    t.update({"id": range(100), "caption": ["new"] * 100}, read_version="latest")
    assert embed(t, Model()).resumed_rows == 0


def test_vectors_returned_one_by_one_keep_their_dimension(t):
    with pytest.raises(grebe.InvalidError, match="row ID 28"):
        embed(t, lambda b: [np.ones(2 + (i == 28)) for i in b["id"].to_pylist()])
