"""Many writers appending a few clips at a time to one table.

A writer that is shown a conflict counts it and tries again. Grebe's commits are durable and enforce
the key; Lance's do neither. Lance is in process in both cases, and may queue its writers on a lock.
"""

import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pyarrow as pa
from client import Client
from lance import LanceFragment, LanceOperation
from lance import dataset as open_lance

from bench import clips, consume, grebe
from bench.bucket import Bucket
from bench.peers import lance
from bench.race import Contender, Run, Trial, timed
from bench.report import GREBE, Row, duration, speedups
from bench.workspace import Workspace

WRITERS, COMMITS, ROWS = 64, 256, 10


def in_threads(append: Callable[[int, pa.Table], object], data: pa.Table) -> Run:
    """Commit each batch, by `append(writer, rows)`."""
    batches, conflicts, waits = [pa.table(batch) for batch in data.to_batches()], [], []

    def write(writer: int) -> None:
        queue = batches[writer::WRITERS]
        while queue:
            try:
                waits.append(timed(append, writer, queue[0]).seconds)
                queue.pop(0)
            except (OSError, pa.ArrowException) as error:
                if not any(word in str(error).lower() for word in ["conflict", "contention", "aborted"]):
                    raise
                conflicts.append(error)

    with ThreadPoolExecutor(WRITERS) as pool:
        run = timed(lambda: list(pool.map(write, range(WRITERS))))
    run.conflicts, run.slowest = len(conflicts), max(waits)
    return run


def run_lance(space: Workspace, bucket: Bucket | None, data: pa.Table, queued: bool, trial: Trial) -> Run:
    def append(writer: int, rows: pa.Table) -> None:
        fragment = LanceFragment.create(uri, rows, data_storage_version="2.0", storage_options=options)
        slot = 0 if queued else writer  # Writers in a queue share what the last one saw.
        with lock:
            seen = tables[slot]
            tables[slot] = seen.commit(
                seen, LanceOperation.Append([fragment]), seen.version, storage_options=options
            )

    lock = threading.Lock() if queued else nullcontext()
    with space.scratch() as path:
        uri, options = (bucket.uri(path), bucket.lance_options) if bucket else (path, None)
        tables = [lance.create(uri, clips.table(ROWS, space.dim), "2.0", storage_options=options)] * WRITERS
        run = in_threads(append, data)
        run.answer = consume.contents(open_lance(path).to_table()) if trial.check else None
        return run


Write = Callable[[Path, pa.Table, Trial], Run]


def compare(
    space: Workspace, client: Client, writes: dict[str, Write], bucket: Bucket | None = None
) -> Iterator[Row]:
    def run_grebe(write: Write, trial: Trial) -> Run:
        with space.scratch() as path:
            client.append(path.name, clips.table(ROWS, space.dim), primary_key=[clips.KEY])
            run = write(path, data, trial)
            run.answer = consume.contents(client.read(table=path.name)) if trial.check else None
            return run

    def conflicts(contender: Contender) -> int:
        return sum(run.conflicts for run in contender.runs)

    def figure(contender: Contender) -> str:
        slowest = f", the slowest {duration(max(run.slowest for run in contender.runs))}" if bucket else ""
        return f"{COMMITS / contender.seconds:,.0f} commits/s, {conflicts(contender)} conflicts{slowest}"

    data = pa.concat_tables(clips.table(ROWS, space.dim, ROWS * (i + 1)) for i in range(COMMITS))
    ours = [Contender(family, "", partial(run_grebe, write)) for family, write in writes.items()]
    theirs = [
        Contender(lance.LANCE, "2.0, commits behind one lock", partial(run_lance, space, bucket, data, True)),
        Contender(lance.LANCE, "2.0, racing commits", partial(run_lance, space, bucket, data, False)),
    ]
    # On S3, racing commits exhaust their retries after 30 seconds, and fail.
    winners = space.race(ours + theirs[: 1 if bucket else 2], rounds=2 if bucket else 5)
    for row, c in zip(
        speedups(f"{WRITERS} concurrent writers", winners, 10 if bucket else 5, figure), ours, strict=True
    ):
        row.target, row.met = f"{row.target}, no conflict", row.met and not conflicts(c)
        yield row


def in_process(space: Workspace) -> Iterator[Row]:
    """Go API: 64 goroutines commit appends."""
    engine = grebe.Engine(space)

    def write(path: Path, data: pa.Table, trial: Trial) -> Run:
        reply = engine.put(path, data, trial, WRITERS)
        return Run(reply["seconds"], conflicts=reply["conflicts"])

    return compare(space, space.enter_context(grebe.client(space)), {GREBE: write})


def through(space: Workspace, servers: list[Client]) -> Write:
    """Give each writer a connection of its own, and each append an ID, as a careful client would."""

    def write(path: Path, data: pa.Table, _: Trial) -> Run:
        return in_threads(
            lambda writer, rows: writers[writer].append(path.name, rows, id=uuid.uuid4().hex), data
        )

    writers = [Client(servers[i % len(servers)].address) for i in range(WRITERS)]
    for writer in writers:
        space.enter_context(writer.flight)
    return write


def over_flight(space: Workspace) -> Iterator[Row]:
    """Flight: 64 threads, each with its own client, commit appends."""
    client = space.enter_context(grebe.client(space))
    return compare(space, client, {GREBE: through(space, [client])})


def on_s3(space: Workspace) -> Iterator[Row]:
    """S3: the same, through one server and spread over three."""
    bucket = Bucket(space)
    servers = [space.enter_context(grebe.client(space, flags=["--store", bucket.location])) for _ in range(3)]
    writes = {
        f"{GREBE}, one server": through(space, servers[:1]),
        f"{GREBE}, three servers": through(space, servers),
    }
    return compare(space, servers[0], writes, bucket)
