"""Ray and Spark on this machine's cores, with a quarter of the main table's rows."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lance import dataset as open_lance

from bench import ROOT, clips, consume, disk, grebe
from bench.cases.package import connect
from bench.peers import lance
from bench.race import Contender, Run, Trial, timed
from bench.report import GREBE, Row, size, speedups, throughput
from bench.workspace import Workspace

LANCE_RAY, NO_DATA, PARTS = "lance-ray", "Ray with no data, the limit", 8


def isolate(space: Workspace) -> None:
    """Keep the engines on loopback, with no telemetry and no looking for clouds."""
    home = Path(space.enter_context(tempfile.TemporaryDirectory()))
    # Even with usage statistics off, Ray asks the clouds' metadata servers, unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ |= {
        "HOME": str(home),
        "AWS_EC2_METADATA_DISABLED": "true",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this keeps Ray on loopback everywhere.
        "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "python")]),
    }


def mend_lance_ray() -> None:
    """lance-ray 0.5.0 imports a type, for its index code alone, that pylance 15 no longer has."""
    vars(sys.modules["lance.dataset"]).setdefault("Index", dict)


def start_ray(space: Workspace) -> None:
    isolate(space)
    mend_lance_ray()
    import ray
    import ray.data

    started: Any = ray.init(
        "local",
        include_dashboard=False,
        object_store_memory=4 << 30,
        logging_level=logging.ERROR,
        log_to_driver=False,
        runtime_env={"worker_process_setup_hook": f"{__name__}.mend_lance_ray"},
    )
    os.environ["RAY_ADDRESS"] = started.address_info["gcs_address"]
    space.callback(ray.shutdown)
    logging.getLogger("ray.data").setLevel(logging.ERROR)


def quarter(space: Workspace, name: str, write: Callable[[Path, pa.Table], object]) -> Path:
    return space.dataset(f"{name}-quarter", lambda path: write(path, clips.table(space.rows // 4, space.dim)))


def our_quarter(space: Workspace) -> Path:
    def write(path: Path, data: pa.Table) -> None:
        with grebe.client(space) as client:
            client.append(path.name, data, primary_key=[clips.KEY])

    return quarter(space, "grebe", write)


def lance_quarter(space: Workspace, version: str) -> Path:
    """lance-ray makes tasks of fragments."""
    rows = space.rows // 4 // PARTS
    return quarter(
        space,
        f"lance-{version}",
        lambda path, data: lance.create(path, data, version, max_rows_per_file=rows),
    )


def count_touched(block: pa.Table) -> pa.Table:
    return pa.table({"rows": [consume.touch(block.to_batches())]})


def ray_read(space: Workspace) -> Iterator[Row]:
    """Ray Data: read the vectors, and touch them in the tasks that read."""
    start_ray(space)
    import lance_ray
    import ray

    import grebe.ray as ours

    def run(read: Callable[[], Any], _: Trial) -> Run:
        def work() -> None:
            counts.extend(
                read().map_batches(count_touched, batch_format="pyarrow", batch_size=None).take_all()
            )

        counts: list[dict[str, int]] = []
        return Run(timed(work).seconds, sum(count["rows"] for count in counts))

    table = connect(space)[our_quarter(space).name]
    contenders = [Contender(GREBE, "", partial(run, partial(ours.read, table, ["embedding"])))]
    for blocks, rows in [(2, 1024), (2, 4096), (PARTS, 8192)]:
        options = {"override_num_blocks": blocks, "scanner_options": {"batch_size": rows}}
        read = partial(
            lance_ray.read_lance, str(lance_quarter(space, "2.0")), columns=["embedding"], **options
        )
        contenders.append(
            Contender(LANCE_RAY, f"2.0, {blocks} blocks, batch_size={rows}", partial(run, read))
        )
    contenders.append(
        Contender(NO_DATA, "", partial(run, partial(ray.data.range, 2, override_num_blocks=2)), "no rows")
    )
    return speedups("read vectors", space.race(contenders, rounds=9), 2, limit=NO_DATA)


def spread(dim: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Stand in for a model, at almost no cost."""
    values = np.outer(batch["score"].to_numpy(), np.arange(dim, dtype=np.float32))
    return pa.record_batch({"second": pa.FixedSizeListArray.from_arrays(values.ravel(), dim)})


def ray_backfill(space: Workspace) -> Iterator[Row]:
    """Ray: backfill a vector column, durably."""
    start_ray(space)
    import lance_ray

    def run_grebe(trial: Trial) -> Run:
        with space.scratch(our_quarter(space)) as path:
            os.sync()
            run = timed(
                db[path.name].backfill, "second", model, inputs=["score"], producer="spread", ray=True
            )
            run.answer = consume.fingerprint(db[path.name].to_batches(["second"])) if trial.check else None
            return run

    def run_lance(version: str, rows: int, trial: Trial) -> Run:
        def work() -> None:
            lance_ray.add_columns(str(path), transform=model, read_columns=["score"], batch_size=rows)
            disk.sync(path)

        with space.scratch(lance_quarter(space, version)) as path:
            os.sync()
            run = timed(work)
            run.answer = consume.fingerprint(open_lance(path).to_batches(["second"])) if trial.check else None
            return run

    db, model = connect(space), partial(spread, space.dim)
    contenders = [Contender(GREBE, "", run_grebe)]
    for version, rows in [("2.0", 1024), ("2.0", 8192), ("2.2", 8192)]:
        contenders.append(
            Contender(LANCE_RAY, f"{version}, batch_size={rows}", partial(run_lance, version, rows))
        )
    count = space.rows // 4 * space.dim * 4
    return speedups(
        f"backfill {size(count)}, durably", space.race(contenders, rounds=3), 2, throughput(count)
    )


def spark_backfill(space: Workspace) -> Iterator[Row]:
    """Spark: add a column computed from the captions, against rewriting Parquet."""
    isolate(space)
    from pyspark.sql import SparkSession
    from pyspark.sql.functions import length

    import grebe.spark as ours

    def write_parquet(path: Path, data: pa.Table) -> None:
        path.mkdir()
        for part, batch in enumerate(data.combine_chunks().to_batches(len(data) // PARTS)):
            pq.write_table(
                pa.table(batch), path / f"{part}.parquet", compression="none", use_dictionary=False
            )

    def run_grebe(trial: Trial) -> Run:
        def work() -> None:
            rows = spark.read.format("grebe").options(uri=db.url, columns="_row_id, caption").load(path.name)
            output = rows.withColumn("letters", length("caption")).write.format("grebe").mode("append")
            output.options(uri=db.url, mode="backfill", inputs="caption").save(path.name)

        with space.scratch(our_quarter(space)) as path:
            run = timed(work)
            run.answer = consume.contents(db[path.name].to_table(checked)) if trial.check else None
            return run

    def run_parquet(compression: str, trial: Trial) -> Run:
        def work() -> None:
            rows = spark.read.parquet(source).withColumn("letters", length("caption"))
            rows.write.options(compression=compression, **{"parquet.enable.dictionary": "false"}).parquet(
                str(path)
            )

        with space.scratch() as path:
            run = timed(work)
            run.answer = consume.contents(pq.read_table(path, columns=checked)) if trial.check else None
            return run

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.memory": "6g",
        "spark.log.level": "ERROR",
    }
    spark = SparkSession.builder.master("local[*]").config(map={**settings}).getOrCreate()
    space.callback(spark.stop)
    ours.register(spark)
    db, source, checked = (
        connect(space),
        str(quarter(space, "parquet", write_parquet)),
        [clips.KEY, "letters"],
    )
    contenders = [
        Contender(GREBE, "", run_grebe),
        Contender("Parquet rewrite", "uncompressed", partial(run_parquet, "none")),
    ]
    return speedups(f"add a column to {space.rows // 4:,} clips", space.race(contenders, rounds=2), 2)
