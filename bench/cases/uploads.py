"""Durable uploads over Flight, beside the disk's own rate.

They send a quarter of the main table's rows, so that the client's copy and the files written fit in
memory with the data sets. Lance's server fsyncs what it wrote before it answers.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from lance import dataset as open_lance

from bench import clips, consume, disk, grebe
from bench.peers import lance, server
from bench.race import Contender, Run, Trial, timed
from bench.report import GREBE, Row, listing, size, twice_or_near_limit
from bench.workspace import Workspace

DISK = "the disk"


def upload(
    space: Workspace,
    base: Path | None,
    send: Callable[[Path], object],
    read: Callable[[Path], pa.RecordBatchReader],
    trial: Trial,
) -> Run:
    """Time one upload, to a new table or to a copy of `base`."""
    with space.scratch(base) as path:
        os.sync()  # Nobody pays for freeing the last run's files.
        run = timed(send, path)
        run.written = disk.size(path) - (disk.size(base) if base else 0)
        if trial.check:
            run.answer = consume.fingerprint(read(path))
        return run


def read_lance(path: Path) -> pa.RecordBatchReader:
    return open_lance(path).scanner().to_reader()


def disk_writers(space: Workspace, count: int) -> list[Contender]:
    def run(flags: int, threads: int, _: Trial) -> Run:
        with space.scratch() as directory:
            directory.mkdir()
            os.sync()
            return timed(disk.write, directory / "bytes", block, count, flags, threads)

    block = disk.random_block()
    ways = {"write and fsync": (0, 1), "O_DIRECT": (os.O_DIRECT, 1), "O_DIRECT, 4 threads": (os.O_DIRECT, 4)}
    return [Contender(DISK, name, partial(run, *way)) for name, way in ways.items()]


def judge(space: Workspace, work: str, contenders: list[Contender], count: int) -> Row:
    winners = {c.family: c for c in space.race(contenders + disk_writers(space, count), rounds=5)}
    ours, peer, raw = winners[GREBE], winners[lance.LANCE], winners[DISK]
    work = f"{work} {size(count)}, durably"
    return twice_or_near_limit(work, ours, peer, raw, count, name=DISK, target=0.85)


def append(space: Workspace) -> Iterator[Row]:
    """Flight: append clips to a new table. Only Grebe enforces the key."""
    data = clips.table(space.rows // 4, space.dim)
    ours, theirs = space.enter_context(grebe.client(space)), space.enter_context(server.client())

    def send_grebe(path: Path) -> None:
        ours.append(path.name, data, primary_key=[clips.KEY])

    def send_lance(version: str, path: Path) -> None:
        theirs.append(str(path), data, format=version)

    run = partial(upload, space, None)
    contenders = [Contender(GREBE, "", partial(run, send_grebe, lambda p: grebe.stream(ours, table=p.name)))]
    contenders += [
        Contender(lance.LANCE, v, partial(run, partial(send_lance, v), read_lance)) for v in lance.FORMATS
    ]
    yield judge(space, "append", contenders, data.nbytes)


def backfill(space: Workspace) -> Iterator[Row]:
    """Flight: backfill a vector column, and count the bytes that it writes."""
    scalars = clips.table(space.rows // 4, 0)
    column = pa.table({"embedding": clips.vectors(np.random.default_rng(0), len(scalars), space.dim)})
    addressed = column.add_column(0, "_row_id", pa.array(np.arange(len(column))))
    ours, theirs = space.enter_context(grebe.client(space)), space.enter_context(server.client())

    def send_grebe(path: Path) -> None:
        ours.backfill(path.name, addressed, read_version=1)

    def send_lance(batch_size: int, path: Path) -> None:
        theirs.put(column, table=str(path), mode="backfill", batch_size=batch_size)

    base = space.enter_context(space.scratch())
    ours.append(base.name, scalars, primary_key=[clips.KEY])
    run = partial(upload, space, base, send_grebe, lambda path: grebe.stream(ours, table=path.name))
    contenders = [Contender(GREBE, "", run)]
    for version, batch_size in [("2.0", 512), ("2.0", 8192), ("2.2", 8192)]:
        lance.create(copy := space.enter_context(space.scratch()), scalars, version)
        run = partial(upload, space, copy, partial(send_lance, batch_size), read_lance)
        contenders.append(Contender(lance.LANCE, f"{version}, batch_size={batch_size}", run))
    yield judge(space, "backfill", contenders, column.nbytes)

    before, old_size = disk.stamps(base), disk.size(base)
    send_grebe(base)
    written, touched = disk.size(base) - old_size, len(before - disk.stamps(base))
    yield Row(
        f"bytes written for a column of {size(column.nbytes)}",
        f"{size(written)}, {touched} files touched",
        listing([min(contenders[1:], key=lambda c: c.runs[0].written)], lambda c: size(c.runs[0].written)),
        f"{written / column.nbytes:.4f}x",
        "≤ 1.02x, no file touched",
        written <= 1.02 * column.nbytes and not touched,
    )
