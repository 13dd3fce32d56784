"""The cases by name, in an order that keeps the page cache useful."""

from collections.abc import Callable, Iterator

from bench.cases import (
    aged,
    busy,
    changes,
    engines,
    history,
    job,
    memory,
    package,
    reads,
    remote,
    uploads,
    writers,
)
from bench.report import Row
from bench.workspace import Workspace

CASES: dict[str, Callable[[Workspace], Iterator[Row]]] = {
    "take": reads.take,
    "take-caption": reads.take_caption,
    "scan": reads.scan,
    "filter": reads.filtered_scan,
    "flight-take-100": reads.flight_take_100,
    "flight-take-1000": reads.flight_take_1000,
    "flight-scan": reads.flight_scan,
    "small-take": reads.small_take,
    "small-scan": reads.small_scan,
    "correct": changes.correct,
    "upsert": changes.upsert,
    "delete": changes.delete,
    "aged-scan": aged.scan,
    "aged-scalars": aged.scalars,
    "aged-take": aged.take,
    "flight-append": uploads.append,
    "flight-backfill": uploads.backfill,
    "job": job.job,
    "writers": writers.in_process,
    "flight-writers": writers.over_flight,
    "python-overhead": package.overhead,
    "python-take": package.take,
    "python-loader": package.loader,
    "ray-read": engines.ray_read,
    "ray-backfill": engines.ray_backfill,
    "spark-backfill": engines.spark_backfill,
    "s3-open": remote.cold_open,
    "s3-take": remote.take,
    "s3-scan": remote.scan,
    "s3-upload": remote.upload,
    "s3-writers": writers.on_s3,
    "busy": busy.busy,
    "history": history.history,
    "memory": memory.memory,
}
