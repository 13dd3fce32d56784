"""The Python package: what it adds to bare Flight, and its private server against pylance in process."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice, product
from typing import Any

import pyarrow as pa
from lance import dataset as open_lance

import grebe as package
from bench import ROOT, clips, grebe
from bench.cases.reads import VECTOR, WITH_CAPTION
from bench.peers import lance
from bench.query import Query
from bench.race import Contender, Run, Trial, timed, timed_read
from bench.report import GREBE, Row, latency, listing, speedups, times
from bench.workspace import Workspace

BARE = "bare Flight"
BATCH_ROWS, BATCHES = 256, 200


def connect(space: Workspace) -> package.Connection:
    os.environ["GREBE_FLIGHTSRV"] = str(ROOT / "bin" / "flightsrv")
    return space.enter_context(
        package.connect(space.store, server_flags=["--compact-interval=0"], progress=False)
    )


def read(table: package.Table, query: Query, trial: Trial) -> Run:
    if (rows := query.rows(trial)) is None:
        return timed_read(trial, lambda: table.to_batches(query.columns))
    return timed_read(trial, lambda: table.take(rows, query.columns).to_batches())


def overhead(space: Workspace) -> Iterator[Row]:
    """Python: the package against pyarrow's bare client, on one server."""

    def judge(work: str, ours: Any, bare: Any, rounds: int, turn: int) -> Row:
        first, second = space.race([Contender(GREBE, "", ours), Contender(BARE, "", bare)], rounds, turn)
        ratio = first.seconds / second.seconds
        return Row(work, latency(first), listing([second]), times(ratio), "< 1.1x its time", ratio < 1.1)

    def bare_read(query: Query, trial: Trial) -> Run:
        rows = query.rows(trial)  # Both make their JSON on the clock.
        request = {"table": name, "columns": query.columns}
        return timed_read(
            trial, lambda: grebe.stream(client, **request, rows=None if rows is None else rows.tolist())
        )

    def append(send: Any, _: Trial) -> Run:
        with space.scratch() as path:
            return timed(send, path.name, data)

    name, client, data = (
        grebe.dataset(space).name,
        space.enter_context(grebe.client(space)),
        clips.table(10_000, space.dim),
    )
    db = space.enter_context(package.connect(client.address, progress=False))
    for count, rounds, turn in [(1, 9, 200), (100, 9, 100), (1000, 9, 20), (0, 3, 1)]:
        query, work = Query(VECTOR, count, space.rows), f"take {count:,}" if count else "scan vectors"
        yield judge(work, partial(read, db[name], query), partial(bare_read, query), rounds, turn)
    ours = partial(append, lambda name, rows: db.table(name).append(rows))
    yield judge("append 10,000 rows", ours, partial(append, client.append), 9, 2)


def take(space: Workspace) -> Iterator[Row]:
    """Python: take 1,000 rows through a private server."""
    table = connect(space)[grebe.dataset(space).name]
    for work, columns in [("vectors", VECTOR), ("with caption and key", WITH_CAPTION)]:
        query = Query(columns, 1000, space.rows)
        contenders = [
            Contender(GREBE, "", partial(read, table, query)),
            *lance.readers(lance.datasets(space), query),
        ]
        yield from speedups(f"take 1,000 {work}", space.race(contenders, rounds=7, turn=15), 2)


def lance_batches(
    table: Any, columns: list[str], take_rows: int, rows: clips.Ids
) -> Iterator[pa.RecordBatch]:
    """Do as Grebe's loader does. Lance's own shuffle only fragments and batches, not rows."""
    ahead: deque[Future[pa.RecordBatchReader]] = deque()
    with ThreadPoolExecutor(2) as pool:
        for at in range(0, len(rows) + 3 * take_rows, take_rows):
            if at < len(rows):
                ahead.append(pool.submit(lance.read, table, columns, rows[at : at + take_rows]))
            if at >= 3 * take_rows:
                yield from ahead.popleft().result().read_all().to_batches(BATCH_ROWS)


def loader(space: Workspace) -> Iterator[Row]:
    """Python: 200 shuffled batches of 256 rows."""

    def run_grebe(shuffled: Any, trial: Trial) -> Run:
        shuffled.set_epoch(trial.seed)
        run = timed_read(trial, lambda: (b for t in islice(shuffled, batches) for b in t.to_batches()))
        return Run(run.seconds, None if trial.check else run.answer)

    def run_lance(table: Any, columns: list[str], take_rows: int, trial: Trial) -> Run:
        rows = trial.rng().choice(space.rows, batches * BATCH_ROWS, replace=False)
        run = timed_read(trial, partial(lance_batches, table, columns, take_rows, rows))
        return Run(
            run.seconds, None if trial.check else run.answer
        )  # The shuffles differ; the counts must not.

    table, batches = connect(space)[grebe.dataset(space).name], min(BATCHES, space.rows // BATCH_ROWS)
    for work, columns in [("vectors", VECTOR), ("with caption and key", WITH_CAPTION)]:
        contenders = [Contender(GREBE, "", partial(run_grebe, table.loader(BATCH_ROWS, columns)))]
        ways = lance.settings(lance.datasets(space), Query(columns, 1))
        for (name, uri, _), take_rows in product(ways, [1024, 4096]):
            run = partial(run_lance, open_lance(uri), columns, take_rows)
            contenders.append(Contender(lance.LANCE, f"{name}, takes of {take_rows}", run))
        yield from speedups(
            f"{batches} shuffled batches of {BATCH_ROWS} {work}", space.race(contenders, rounds=5, turn=3), 2
        )
