"""Reads and uploads on S3 with 20 ms added to each request, in process. No data is cached."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pyarrow as pa
from lance import dataset as open_lance

from bench import clips, consume, grebe
from bench.bucket import Bucket
from bench.cases.reads import VECTOR, WITH_CAPTION
from bench.peers import lance
from bench.query import Query
from bench.race import Contender, Run, Trial, timed, timed_read
from bench.report import GREBE, Row, latency, size, speedups, twice_or_near_limit
from bench.workspace import Workspace

RAW = "the store's raw rate"


def engine_on(space: Workspace, bucket: Bucket) -> grebe.Engine:
    return grebe.Engine(space, GREBE, "-store", bucket.location)


def our_table(space: Workspace, bucket: Bucket) -> Path:
    """Return a copy of the main table whose last commit went through S3, as all of them would have."""
    path = space.enter_context(space.scratch(grebe.dataset(space)))
    with grebe.client(space, flags=["--store", bucket.location]) as client:
        client.action("tag", table=path.name, name="remote")
        time.sleep(0.2)
    return path


def lance_readers(space: Workspace, bucket: Bucket, query: Query, cold: bool = False) -> list[Contender]:
    def run(path: Path, threads: int, options: dict[str, Any], trial: Trial) -> Run:
        os.environ["LANCE_IO_THREADS"] = str(threads)
        rows, connect = (
            query.rows(trial),
            partial(open_lance, bucket.uri(path), storage_options=bucket.lance_options),
        )
        if not cold and (path, threads) not in tables:
            tables[path, threads] = connect()
        return timed_read(
            trial,
            lambda: lance.read(tables.get((path, threads)) or connect(), query.columns, rows, **options),
        )

    tables: dict[tuple[Path, int], Any] = {}
    paths = lance.datasets(space)
    ways: list[tuple[str, int, dict[str, Any]]] = [(v, n, {}) for v, n in product(paths, [64, 256, 1024])]
    if not query.take:
        ways = [("2.0", n, {"batch_size": rows}) for n, rows in [(16, 1024), (64, 1024), (64, 8192)]]
    return [
        Contender(
            lance.LANCE,
            f"{version}, {threads} I/O threads{''.join(f', {k}={v}' for k, v in o.items())}",
            partial(run, paths[version], threads, o),
        )
        for version, threads, o in ways
    ]


def raw(engine: grebe.Engine, **transfer: Any) -> Contender:
    def run(trial: Trial) -> Run:
        with engine.space.scratch() as path:
            return Run(engine.call("raw", trial, {"dir": path.name} | transfer)["seconds"])

    return Contender(RAW, f"{transfer['width']} × {size(transfer['piece'])}", run)  # noqa: RUF001


def traffic_of(bucket: Bucket, contender: Contender) -> dict[str, Any]:
    bucket.traffic()
    contender.run(Trial())
    return bucket.traffic()


def cold_open(space: Workspace) -> Iterator[Row]:
    """S3: open a table with nothing known, and take 10 rows with caption and key."""
    bucket, query = Bucket(space), Query(WITH_CAPTION, 10, space.rows)
    ours = Contender(
        GREBE, "", partial(engine_on(space, bucket).read, our_table(space, bucket), query, cold=True)
    )
    winners = space.race([ours, *lance_readers(space, bucket, query, cold=True)], rounds=7)
    depths = {c: traffic_of(bucket, c)["depth"] for c in winners}
    (row,) = speedups("open and take 10 rows", winners, 1, lambda c: f"{latency(c)}, {depths[c]} round trips")
    row.target, row.met = "≤ 6 round trips, and ahead", row.met and depths[ours] <= 6
    yield row


def take(space: Workspace) -> Iterator[Row]:
    """S3: take 100 and 1,000 vectors."""
    for light, count in product([False, True], [100, 1000]):
        with space.part() as part:
            bucket, query, row_bytes = Bucket(part, light), Query(VECTOR, count, space.rows), 4 * space.dim
            engine, table = engine_on(part, bucket), our_table(part, bucket)
            ours = Contender(GREBE, "", partial(engine.read, table, query))
            limits = [
                raw(engine, dir=f"{table.name}/_data", piece=row_bytes, width=n, picks=count)
                for n in [128, 512]
            ]
            winners = part.race([ours, *lance_readers(part, bucket, query), *limits], rounds=5, turn=3)
            fetched = traffic_of(bucket, ours)["bytes"] / (count * row_bytes)
            (row,) = speedups(f"take {count:,} vectors, {bucket.label}", winners, 2, limit=RAW)
            row.grebe += f", fetching {fetched:.3f}x the bytes"
            row.target, row.met = "2x; ≤ 1.2x the bytes", row.met and fetched <= 1.2
            yield row


def judge(work: str, winners: list[Contender], count: int) -> Row:
    by_family = {c.family: c for c in winners}
    ours, peer, limit = by_family[GREBE], by_family[lance.LANCE], by_family[RAW]
    return twice_or_near_limit(work, ours, peer, limit, count, name="raw", target=0.9)


def scan(space: Workspace) -> Iterator[Row]:
    """S3: scan the vectors."""
    bucket, query = Bucket(space), Query(VECTOR)
    engine, table = engine_on(space, bucket), our_table(space, bucket)
    ours = Contender(GREBE, "", partial(engine.read, table, query))
    limits = [
        raw(engine, dir=f"{table.name}/_data", piece=mib << 20, width=n)
        for mib, n in [(1, 64), (4, 32), (16, 16)]
    ]
    winners = space.race([ours, *lance_readers(space, bucket, query), *limits], rounds=3)
    yield judge("scan vectors", winners, space.rows * space.dim * 4)


def upload(space: Workspace) -> Iterator[Row]:
    """S3: append clips to a new table."""
    bucket, data = Bucket(space), clips.table(space.rows // 4, space.dim)
    engine, checker = engine_on(space, bucket), space.enter_context(grebe.client(space))

    def run(
        send: Callable[[Path, Trial], Run], read: Callable[[Path], pa.RecordBatchReader], trial: Trial
    ) -> Run:
        with space.scratch() as path:
            os.sync()
            result = send(path, trial)
            result.answer = consume.fingerprint(read(path)) if trial.check else None
            return result

    def send_grebe(path: Path, trial: Trial) -> Run:
        return Run(engine.put(path, data, trial, primary_key=[clips.KEY])["seconds"])

    def send_lance(version: str, path: Path, _: Trial) -> Run:
        return timed(lance.create, bucket.uri(path), data, version, storage_options=bucket.lance_options)

    os.environ["LANCE_UPLOAD_CONCURRENCY"] = "32"
    contenders = [
        Contender(GREBE, "", partial(run, send_grebe, lambda path: grebe.stream(checker, table=path.name)))
    ]
    for version in lance.FORMATS:
        theirs = partial(
            run, partial(send_lance, version), lambda path: open_lance(path).scanner().to_reader()
        )
        contenders.append(Contender(lance.LANCE, version, theirs))
    contenders += [
        raw(engine, bytes=data.nbytes, piece=mib << 20, width=n) for mib, n in [(4, 16), (64, 4), (256, 2)]
    ]
    yield judge(f"append {size(data.nbytes)}", space.race(contenders, rounds=3), data.nbytes)
