"""A backfill job that meets other writers.

The table is the clips without vectors, in eight appends, so that compaction has work to do. Four
workers read it, and while they compute and write, others append, delete and compact. Then the job
commits. One worker sends its rows twice, as if its first receipt had been lost.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from client import Client, version_of
from lance import LanceOperation, write_dataset
from lance import dataset as open_lance

from bench import clips, consume, grebe
from bench.clips import KEY
from bench.peers import lance
from bench.race import require_equal
from bench.report import Row
from bench.workspace import Workspace

WORKERS, APPENDS, DIM = 4, 8, 32


def embed(rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """Stand in for a model, with vectors that tell which row they were made for."""
    seeds = (np.asarray(rows[KEY]) % 1_000_003).astype(np.float32)
    return pa.FixedSizeListArray.from_arrays(
        np.add.outer(seeds, np.arange(DIM, dtype=np.float32)).ravel(), DIM
    )


def parts(space: Workspace) -> list[pa.Table]:
    count = space.rows // APPENDS
    return [clips.table(count, 0, i * count) for i in range(APPENDS)]


def churn(space: Workspace) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yield rows to append and keys to delete."""
    doomed = np.random.default_rng(0).choice(space.rows, (3, 1000), replace=False)
    for i, rows in enumerate(doomed):
        yield clips.table(1000, 0, space.rows + i * 1000), pa.table({KEY: clips.keys(rows)})


def meanwhile(work: Callable[[int], Any], tasks: int, others: Callable[[], None]) -> list[Any]:
    with ThreadPoolExecutor(WORKERS) as pool:
        results = pool.map(work, range(tasks))
        others()
        return list(results)


def grebe_job(space: Workspace, client: Client, table: str) -> tuple[int, int]:
    """Return how many commits the job made, and how many of its rows are still to do."""
    for part in parts(space):
        client.append(table, part, primary_key=[KEY])
    plan = client.plan(table=table, columns=["_row_id", KEY], partitions=WORKERS)

    def work(i: int) -> list[str]:
        worker = Client(client.address)
        rows = worker.get(plan.endpoints[i].ticket)
        done, version = (
            rows.append_column("embedding", embed(rows)).drop_columns(KEY),
            version_of(rows.schema),
        )
        attempts = range(2 if i == 0 else 1)
        return [worker.backfill(table, done, version, stage=True, id=f"part-{i}")["upload"] for _ in attempts]

    def others() -> None:
        for new, gone in churn(space):
            client.append(table, new)
            client.action("delete", table=table, keys=gone[KEY].to_pylist())
            if not client.action("compact", table=table, full=True)["files_retired"]:
                raise RuntimeError("compaction did nothing, so the job was not tested")

    uploads = [upload for attempts in meanwhile(work, WORKERS, others) for upload in attempts]
    client.action("commit", table=table, uploads=uploads)
    commits = sum(
        entry["operation"] == "backfill" for entry in client.action("versions", table=table)["versions"]
    )
    pending = {"column": "embedding"}
    return commits, len(
        client.read(table=table, columns=[KEY], pending=pending, ranges=[[0, plan.total_records]])
    )


def lance_job(space: Workspace, path: Path) -> str:
    """Follow Lance's recipe for a distributed backfill, and say how it ends."""
    for part in parts(space):
        start = write_dataset(part, path, mode="append" if path.exists() else "create")
    fragments = start.get_fragments()

    def work(i: int) -> Any:
        return fragments[i].merge_columns(lambda rows: pa.record_batch({"embedding": embed(rows)}), [KEY])

    def others() -> None:
        table = open_lance(path)
        for new, gone in churn(space):
            table.insert(new)
            lance.delete(table, gone)
            table.optimize.compact_files()

    merged, schemas = zip(*meanwhile(work, len(fragments), others), strict=True)
    try:
        start.commit(path, LanceOperation.Merge(list(merged), schemas[0]), start.version)
    except OSError as error:
        if "conflict" not in str(error).lower():
            raise
    else:
        return "1 commit, 0 rows to redo"
    table, keys = open_lance(path), start.to_table([KEY])
    left = {fragment.fragment_id for fragment in table.get_fragments()}
    lost = sum(fragment.count_rows() for fragment in fragments if fragment.fragment_id not in left)
    table.merge(keys.append_column("embedding", embed(keys)), KEY)
    return f"commit refused, {lost:,} rows to write again"


def summary(table: pa.Table) -> object:
    filled = pc.is_valid(table["embedding"])
    return consume.contents(table.filter(filled)), consume.contents(table.drop_columns("embedding"))


def job(space: Workspace) -> Iterator[Row]:
    """Flight: a backfill by four workers, one retried, during appends, deletes and compaction."""
    ours, theirs = space.enter_context(space.scratch()), space.enter_context(space.scratch())
    client = space.enter_context(grebe.client(space))
    commits, redo = grebe_job(space, client, ours.name)
    beside = lance_job(space, theirs)
    require_equal(grebe=summary(client.read(table=ours.name)), lance=summary(open_lance(theirs).to_table()))
    yield Row(
        "four-worker backfill among other writers",
        f"{commits} commit, {redo:,} rows to redo",
        f"{lance.LANCE}: {beside}",
        "",
        "1 commit, no row recomputed",
        (commits, redo) == (1, 0),
    )
