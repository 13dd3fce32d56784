import os

import numpy as np
import pyarrow as pa
import pytest
import ray
from faults import clips, first_time
from ray.data.expressions import col

import grebe
import grebe.ray


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    # Even with usage statistics off, Ray asks the clouds' metadata servers, unless it finds this file.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        started = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=300 << 20)
        patch.setenv("RAY_ADDRESS", started.address_info["gcs_address"])
        yield
        ray.shutdown()


def ids(dataset):
    return sorted(row["id"] for row in dataset.take_all())


def test_a_dataset_is_one_version_in_partitions(t):
    dataset = grebe.ray.read(t, filter="id >= 10", partitions=4)
    t.delete("id > 50")
    blocks = ray.get(dataset.to_arrow_refs())
    assert len(blocks) == 4
    assert pa.concat_tables(blocks).sort_by("id").equals(clips(90, 10))
    assert ids(grebe.ray.read(t, filter="false")) == []


def test_pushdown_changes_no_result(db, table):
    scores = pa.array([0.8, 0.5, float("nan"), None, -0.0, 2], pa.float32())
    t = db.create_table(table, {"id": range(6), "score": scores, "a b": ["it's", "", None, "é", "z", "a"]})
    score, text = col("score"), col("a b")
    for expr, pushed in [
        (score > 0.8, True),
        (~(score >= 0.8) | (score == 0.8), True),
        ((score != 0.0) & (text <= "z"), True),
        (score.is_null() | (text == "it's"), True),
        (~text.is_in(["it's", "z"]), True),
        (score * 2 > col("id"), False),
    ]:
        source = grebe.ray.Datasource(t)
        assert (source.apply_predicate(expr) is not source) == pushed
        on, off = (grebe.ray.read(t, pushdown=p, partitions=1).filter(expr=expr) for p in (True, False))
        assert ids(on.select_columns(["id"])) == ids(off) != [], expr


def test_pushdown_spares_the_wire(db, table, proxy):
    db.create_table(table, clips(20_000, dimension=128))
    dataset = grebe.ray.read(grebe.connect(proxy.url)[table], partitions=2)
    assert dataset.select_columns(["id"]).sum("id") == sum(range(20_000))
    assert ids(dataset.filter(expr=col("id") < 3)) == [0, 1, 2]
    assert proxy.bytes_down < 1 << 20


def test_append_upsert_and_overwrite(db, table):
    t = db.table(table)
    rows = ray.data.range(10, override_num_blocks=3)
    rows = rows.map_batches(lambda b: {"id": b["id"], "v": np.ones((len(b["id"]), 3), np.float32)})
    assert grebe.ray.write(rows, t, primary_key="id") == (1, 10)
    assert t.schema.field("v").type == pa.list_(pa.float32(), 3)
    changes = ray.data.from_items([{"id": i, "v": [2.0] * 3} for i in (9, 10)])
    assert grebe.ray.write(changes, t, "upsert") == (2, 2)
    assert (len(t), t.count_rows("v[1] = 2")) == (11, 2)
    with pytest.raises(Exception, match='"v", row 0: expected dimension 3, got 1'):
        grebe.ray.write(ray.data.from_arrow(pa.table({"id": [11], "v": [[1.0]]})), t)
    grebe.ray.write(rows, t, "overwrite")
    assert (len(t), t.version) == (10, 3)
    grebe.ray.write(rows.filter(expr=col("id") < 0), t, "overwrite")
    assert len(t) == 0


def test_the_read_version_travels_through_a_shuffle(t):
    rows = grebe.ray.read(t, ["_row_id", "id"], partitions=2)
    rows = rows.map_batches(lambda b: {"_row_id": b["_row_id"], "caption": b["id"].astype(str)})
    rows = rows.random_shuffle(seed=1).materialize()
    t.update({"id": [7], "caption": ["corrected"]}, read_version="latest")
    grebe.ray.read(t)
    with pytest.raises(grebe.ConflictError, match="row 7"):
        grebe.ray.write(rows, t, "backfill")
    grebe.ray.write(rows, t, "backfill", on_conflict="keep_newer")
    assert t.to_table()["caption"].to_pylist() == ["corrected" if i == 7 else str(i) for i in range(100)]
    with pytest.raises(grebe.InvalidError, match="read_version"):
        grebe.ray.write(ray.data.range(1), t, "backfill")


@pytest.mark.parametrize("fault", ["dies mid-upload", "runs twice"])
def test_only_winning_attempts_are_committed(db, table, tmp_path, fault):
    class Faulty(grebe.ray.Datasink):
        def write(self, blocks, ctx):
            def dying():
                yield from blocks
                os._exit(1)

            if first_time(tmp_path / "failed"):
                super().write(dying() if fault == "dies mid-upload" else blocks, ctx)
                os._exit(1)
            return super().write(blocks, ctx)

    t = db.table(table)
    ray.data.range(1000, override_num_blocks=3).write_datasink(Faulty(t))
    assert (tmp_path / "failed").exists()
    assert (sorted(t.to_numpy("id")), t.version) == (list(range(1000)), 1)
    assert t.uploads() or fault == "dies mid-upload"


def test_a_write_survives_a_restart(restarting, table):
    t = grebe.connect(restarting.url).table(table)
    assert grebe.ray.write(ray.data.range(600_000, override_num_blocks=2), t) == (1, 600_000)
    assert restarting.cuts == 1
    assert np.array_equal(np.sort(t.to_numpy("id")), np.arange(600_000))


@pytest.mark.parametrize(("when", "rows"), [("before", 100), ("after", 150)])
def test_a_dead_driver_leaves_all_or_nothing(t, doomed_driver, when, rows):
    script = """
        import sys, ray, grebe.ray
        rows = ray.data.from_items([{"id": i} for i in range(100, 150)], override_num_blocks=2)
        grebe.ray.write(rows, grebe.connect(sys.argv[1])[sys.argv[2]], id="job")
    """
    doomed_driver(script, when)
    assert len(t) == rows
    again = ray.data.from_items([{"id": i} for i in range(100, 150)], override_num_blocks=3)
    assert grebe.ray.write(again, t, id="job") == (2, 50)
    assert len(t) == 150


def test_backfill_survives_a_worker_and_loads_its_model_once_in_each(tmp_path):
    class Model:
        def __init__(self):
            assert first_time(tmp_path / f"loaded-{os.getpid()}")

        def __call__(self, batch):
            ids = batch["id"].to_numpy()
            if 50 in ids and first_time(tmp_path / "died"):
                os._exit(1)
            if 13 in ids:
                raise ValueError("unreadable")
            return ids * 2

    t = grebe.connect(tmp_path / "store").create_table("t", clips(100))
    with pytest.warns(UserWarning, match="row ID 13"):
        result = t.backfill("twice", Model, inputs="id", producer="p", checkpoint_rows=10, ray=True)
    assert result == grebe.BackfillResult(2, 99, 0, [(13, "ValueError: unreadable")])
    assert t.count_rows("twice = id * 2") == 99


def test_backfill_resumes_across_engines_and_keeps_its_errors(t):
    def broken(batch):
        assert batch["id"][-1].as_py() < 50
        return batch["id"]

    options = {"inputs": "id", "producer": "p", "checkpoint_rows": 10, "max_failures": 0}
    with pytest.raises(grebe.BackfillError):
        t.backfill("copy", broken, **options)
    with pytest.raises(grebe.BackfillError, match="AssertionError") as error:
        t.backfill("copy", broken, ray=True, **options)
    assert error.value.failures[0].row_id >= 50
    assert t.backfill("copy", lambda b: b["id"], ray={"num_cpus": 2}, **options).resumed_rows == 50
    assert t.count_rows("copy = id") == 100


def test_the_example(example):
    assert "scored 9000 long ones in version 3" in example("ray_backfill.py")


def test_compaction_runs_as_tasks(compacts):
    compacts(grebe.ray.compact)


def test_an_index_is_built_by_tasks(indexes):
    indexes(grebe.ray.create_index)


def test_the_read_version_survives_a_union(t):
    rows = ray.data.from_arrow(pa.table({"id": [-1], "caption": ["new"]})).union(
        grebe.ray.read(t, ["id", "caption"])
    )
    t.update({"id": [3], "caption": ["corrected"]}, read_version="latest")
    with pytest.raises(grebe.ConflictError):
        grebe.ray.write(rows, t, "upsert")


def test_a_private_servers_rows_come_whole(tmp_path):
    with grebe.connect(tmp_path) as db:
        t = db.create_table("t", clips(40_000, dimension=1024))
        t.delete("id % 100 = 0")
        blocks = ray.get(grebe.ray.read(t, filter="id > 5", partitions=1).to_arrow_refs())
        assert pa.concat_tables(blocks).sort_by("id").equals(t.to_table(filter="id > 5"))
