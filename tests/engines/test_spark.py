import datetime
import decimal
import functools
import os

import numpy as np
import pyarrow as pa
import pytest
from faults import clips, first_time
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

import grebe
import grebe.spark


@pytest.fixture(scope="module")
def spark():
    session = SparkSession.builder.config("spark.sql.session.timeZone", "Asia/Kolkata").getOrCreate()
    session.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    grebe.spark.register(session)
    yield session
    session.stop()


@pytest.fixture
def load(spark, server, table):
    return lambda **options: spark.read.format("grebe").options(**{"uri": server.url, **options}).load(table)


@pytest.fixture
def save(server, table):
    def save(frame, save_mode="append", source="grebe", **options):
        frame.write.format(source).mode(save_mode).options(**{"uri": server.url, **options}).save(table)

    return save


def ids(frame):
    return sorted(row.id for row in frame.select("id").collect())


def test_a_frame_is_one_version_in_partitions(t, load):
    frame = load(partitions=3, filter="id >= 10")
    t.delete("id > 50")
    rows = frame.withColumn("partition", sql.spark_partition_id()).toArrow()
    assert rows.drop_columns("partition").to_pylist() == clips(90, 10).to_pylist()
    assert set(rows["partition"].to_pylist()) == {0, 1, 2}


def test_by_default_a_filter_does_not_stick_to_the_frame(t, load):
    frame = load()
    assert ids(frame.where("id < 2")) == [0, 1]
    assert frame.count() == 100
    assert ids(frame.where("id < 2").union(frame.where("id > 98")).union(frame)) == sorted(
        [0, 1, 99, *range(100)]
    )


def test_types_make_the_round_trip(db, table, load, save):
    rows = pa.table(
        {
            "id": pa.array([2**64 - 1, 1], pa.uint64()),
            "half": pa.array([np.array([0.5, 1], np.float16), None], pa.list_(pa.float16(), 2)),
            "kind": pa.array(["a", None]).dictionary_encode(),
            "zoned": pa.array([10**15, None], pa.timestamp("us", "Europe/Paris")),
            "plain": pa.array([10**15, None], pa.timestamp("ns")),
            "sparse": [{"indices": [1], "values": [0.5]}, None],
            "blob": pa.array([b"ab", None], pa.binary(2)),
        }
    )
    t = db.create_table(table, rows)
    save(load(), "overwrite")
    assert (t.version, t.to_table().to_pylist()) == (2, rows.to_pylist())


def test_pushdown_changes_no_result(db, table, load):
    moment = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
    times = [moment + datetime.timedelta(hours=hours) for hours in (-6, -1, 0, 1, 6)] + [None]
    columns = {
        "id": range(6),
        "score": pa.array([0.8, 0.5, float("nan"), None, -0.0, 2], pa.float32()),
        "a.b": ["it's", "", None, "é", "50%", "a"],
        "zoned": times,
        "plain": [time and time.replace(tzinfo=None) for time in times],
        "price": [decimal.Decimal(cents).scaleb(-2) for cents in range(-2, 4)],
        "s": [{"day": time and time.date()} for time in times],
    }
    db.create_table(table, columns)
    tests = [
        "score > 0.8",
        "score >= 0.8 AND score <= float('NaN')",
        "score = 0 AND id IN (4, 5)",
        "NOT (score <=> 0.5) AND id NOT IN (0, 1)",
        "`a.b` >= 'it\\'s'",
        "contains(`a.b`, '%') AND startswith(`a.b`, '5') AND endswith(`a.b`, '%')",
        "zoned > TIMESTAMP '2024-01-01 05:30:00'",
        "plain <= TIMESTAMP_NTZ '2024-01-01 00:00:00' AND price > -0.02",
        "s.day = DATE '2023-12-31'",
        "score IS NULL",
    ]

    def results(frames):
        found = [
            f.where(t).select("id", sql.lit(t).alias("test")) for f, t in zip(frames, tests, strict=True)
        ]
        return sorted(functools.reduce(lambda a, b: a.union(b), found).collect())

    on, off = results([load(pushdown=True) for _ in tests]), results([load()] * len(tests))
    assert on == off
    assert {row.test for row in on} == set(tests)


def test_pushdown_spares_the_wire_but_not_under_a_limit(db, table, load, proxy):
    db.create_table(table, clips(20_000, dimension=128))
    assert ids(load(uri=proxy.url, pushdown=True).where("id < 3")) == [0, 1, 2]
    assert proxy.bytes_down < 1 << 20
    assert ids(load(limit=5, pushdown=True).where("id > 2")) == [3, 4]


def test_append_upsert_and_wrong_dimensions(spark, db, table, save):
    def rows(start, end, *values):
        return spark.range(start, end, 1, 2).withColumn(
            "v", sql.array(*(sql.lit(v).cast("float") for v in values))
        )

    save(rows(0, 10, 1, 1), primary_key="id", dimensions='{"v": 2}')
    save(rows(9, 11, 2, 2), mode="upsert")
    with pytest.raises(Exception, match='"v", row 0: expected dimension 2, got 1'):
        save(rows(20, 21, 1))
    assert (db[table].version, db[table].to_numpy("v")[:, 0].tolist()) == (2, [1] * 9 + [2] * 2)


def test_the_read_version_travels_through_a_shuffle(t, load, save):
    rows = load(columns="_row_id, id").repartition(2, sql.rand(1))
    rows = rows.select("_row_id", sql.col("id").cast("string").alias("caption"))
    t.update({"id": [7], "caption": ["corrected"]}, read_version="latest")
    with pytest.raises(Exception, match=r"someone else wrote.*row 7"):
        save(rows, mode="backfill")
    save(rows, mode="backfill", on_conflict="keep_newer")
    assert t.to_table()["caption"].to_pylist() == ["corrected" if i == 7 else str(i) for i in range(100)]


@pytest.mark.parametrize(
    ("save_mode", "options", "message"),
    [
        ("overwrite", {"mode": "backfill"}, "needs the save mode"),
        ("overwrite", {"producer": "m"}, "looks like a backfill"),
        ("append", {"mode": "backfill"}, "give read_version"),
        ("append", {"mdoe": "backfill"}, "unknown option 'mdoe'"),
    ],
)
def test_a_doubtful_write_is_refused(spark, t, save, save_mode, options, message):
    with pytest.raises(Exception, match=message):
        save(spark.range(1), save_mode, **options)
    assert t.version == 1


@pytest.mark.parametrize("fault", ["dies mid-upload", "runs twice"])
def test_only_winning_attempts_are_committed(spark, db, table, save, tmp_path, fault):
    class Faulty(grebe.spark.DataSource):
        @classmethod
        def name(cls):
            return "faulty"

        def writer(self, schema, overwrite):
            class Writer(grebe.spark._Writer):
                def write(self, batches):
                    def dying():
                        yield next(batches)
                        os._exit(1)

                    if first_time(tmp_path / "failed"):
                        super().write(dying() if fault == "dies mid-upload" else batches)
                        os._exit(1)
                    return super().write(batches)

            writer = super().writer(schema, overwrite)
            writer.__class__ = Writer
            return writer

    spark.dataSource.register(Faulty)
    save(spark.range(0, 50_000, 1, 2), source="faulty")
    assert (tmp_path / "failed").exists()
    assert (db[table].to_numpy("id").tolist(), db[table].version) == (list(range(50_000)), 1)
    assert db[table].uploads() or fault == "dies mid-upload"


def test_a_write_survives_a_restart(spark, db, table, save, restarting):
    save(spark.range(0, 600_000, 1, 2), uri=restarting.url)
    assert (restarting.cuts, db[table].version) == (1, 1)
    assert np.array_equal(db[table].to_numpy("id"), np.arange(600_000))


@pytest.mark.parametrize(("when", "rows"), [("before", 100), ("after", 150)])
def test_a_dead_driver_leaves_all_or_nothing(spark, t, save, doomed_driver, when, rows):
    script = """
        import sys, grebe.spark, pyspark.sql
        spark = pyspark.sql.SparkSession.builder.getOrCreate()
        grebe.spark.register(spark)
        write = spark.range(100, 150, 1, 2).write.format("grebe").mode("append")
        write.options(uri=sys.argv[1], id="job", retry_seconds=0).save(sys.argv[2])
    """
    doomed_driver(script, when)
    assert len(t) == rows
    save(spark.range(100, 150), id="job")
    assert (len(t), t.version) == (150, 2)


def test_a_directory_needs_no_server(spark, table, load, save, tmp_path):
    save(spark.range(5), uri=str(tmp_path))
    assert ids(load(uri=str(tmp_path))) == [0, 1, 2, 3, 4]


def test_the_example(spark, example):
    assert "9000 long captions in version 2" in example("spark_backfill.py")


def test_compaction_runs_as_tasks(spark, compacts):
    compacts(functools.partial(grebe.spark.compact, spark))


def test_an_index_is_built_by_tasks(spark, indexes):
    indexes(functools.partial(grebe.spark.create_index, spark))


def test_sparks_own_parquet_files_become_a_column(spark, t, load, server):
    output = server.store / t.name / "_files" / "job"
    rows = load(columns="_row_id, id").repartition(3)
    rows.select("_row_id", sql.array(rows.id / 2, sql.lit(1.0)).alias("pair")).write.parquet(str(output))
    files = [f"_files/job/{path.name}" for path in output.glob("*.parquet")]
    with pytest.raises(grebe.InvalidError, match="no file has rows"):
        t.commit_files(files[1:], read_version=1)
    assert t.commit_files(files, read_version=1, producer="spark", dimensions={"pair": 2}).rows == 100
    assert t.to_numpy("pair").tolist() == [[i / 2, 1] for i in range(100)]
