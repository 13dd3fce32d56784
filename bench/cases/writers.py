"""Many writers appending a few clips at a time to one table.

A writer that is shown a conflict counts it and tries again. Grebe's commits are durable and enforce
the key; Lance's do neither. Lance is in process in both cases, and may queue its writers on a lock.
"""

import threading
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
from bench.peers import lance
from bench.race import Contender, Run, Trial, timed
from bench.report import GREBE, Row, speedups
from bench.workspace import Workspace

WRITERS, COMMITS, ROWS = 64, 256, 10


def in_threads(append: Callable[[int, pa.Table], object], data: pa.Table) -> Run:
    """Commit each batch, by `append(writer, rows)`."""
    batches, conflicts = [pa.table(batch) for batch in data.to_batches()], []

    def write(writer: int) -> None:
        queue = batches[writer::WRITERS]
        while queue:
            try:
                append(writer, queue[0])
                queue.pop(0)
            except (OSError, pa.ArrowException) as error:
                if not any(word in str(error).lower() for word in ["conflict", "contention", "aborted"]):
                    raise
                conflicts.append(error)

    with ThreadPoolExecutor(WRITERS) as pool:
        run = timed(lambda: list(pool.map(write, range(WRITERS))))
    run.conflicts = len(conflicts)
    return run


def run_lance(space: Workspace, data: pa.Table, queued: bool, trial: Trial) -> Run:
    def append(writer: int, rows: pa.Table) -> None:
        fragment = LanceFragment.create(path, rows, data_storage_version="2.0")
        slot = 0 if queued else writer  # Writers in a queue share what the last one saw.
        with lock:
            seen = tables[slot]
            tables[slot] = seen.commit(seen, LanceOperation.Append([fragment]), seen.version)

    lock = threading.Lock() if queued else nullcontext()
    with space.scratch() as path:
        tables = [lance.create(path, clips.table(ROWS, space.dim), "2.0")] * WRITERS
        run = in_threads(append, data)
        run.answer = consume.contents(open_lance(path).to_table()) if trial.check else None
        return run


def compare(space: Workspace, client: Client, write: Callable[[Path, pa.Table, Trial], Run]) -> Iterator[Row]:
    def run_grebe(trial: Trial) -> Run:
        with space.scratch() as path:
            client.append(path.name, clips.table(ROWS, space.dim), primary_key=[clips.KEY])
            run = write(path, data, trial)
            run.answer = consume.contents(client.read(table=path.name)) if trial.check else None
            return run

    def conflicts(contender: Contender) -> int:
        return sum(run.conflicts for run in contender.runs)

    def figure(contender: Contender) -> str:
        return f"{COMMITS / contender.seconds:,.0f} commits/s, {conflicts(contender)} conflicts"

    data = pa.concat_tables(clips.table(ROWS, space.dim, ROWS * (i + 1)) for i in range(COMMITS))
    ours = Contender(GREBE, "", run_grebe)
    theirs = [
        Contender(lance.LANCE, "2.0, commits behind one lock", partial(run_lance, space, data, True)),
        Contender(lance.LANCE, "2.0, racing commits", partial(run_lance, space, data, False)),
    ]
    (row,) = speedups(f"{WRITERS} concurrent writers", space.race([ours, *theirs], rounds=5), 5, figure)
    row.target, row.met = f"{row.target}, no conflict", row.met and not conflicts(ours)
    yield row


def in_process(space: Workspace) -> Iterator[Row]:
    """Go API: 64 goroutines commit appends."""
    engine = grebe.Engine(space)

    def write(path: Path, data: pa.Table, trial: Trial) -> Run:
        reply = engine.put(path, data, trial, WRITERS)
        return Run(reply["seconds"], conflicts=reply["conflicts"])

    return compare(space, space.enter_context(grebe.client(space)), write)


def over_flight(space: Workspace) -> Iterator[Row]:
    """Flight: 64 threads, each with its own client, commit appends."""
    client = space.enter_context(grebe.client(space))
    writers = [Client(client.address) for _ in range(WRITERS)]
    for writer in writers:
        space.enter_context(writer.flight)

    def write(path: Path, data: pa.Table, _: Trial) -> Run:
        return in_threads(lambda writer, rows: writers[writer].append(path.name, rows), data)

    return compare(space, client, write)
