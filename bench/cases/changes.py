"""Small changes by primary key, in process.

Each run gets a new copy of the clean table, and looks up other keys in it first, as a table in use
would have. Grebe's commits are durable, while Lance is not made to fsync.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from client import Client
from lance import LanceOperation
from lance import dataset as open_lance

from bench import clips, consume, disk, grebe
from bench.clips import KEY
from bench.peers import lance
from bench.race import Contender, Run, Trial, timed
from bench.report import Row, listing, sides, size, speedups, times
from bench.workspace import Workspace

NARROW = [*clips.SCALARS, "caption"]


@dataclass
class Change:
    # Returns the rows that a trial changes, and what it sends.
    draw: Callable[[np.random.Generator], tuple[clips.Ids, pa.Table]]
    ours: Callable[[grebe.Engine, Path, pa.Table, Trial], dict[str, Any]]
    theirs: dict[str, Callable[[Any, clips.Ids, pa.Table], object]]


def key_filter(data: pa.Table) -> str:
    return f"{KEY} IN ({','.join(map(str, data[KEY].to_pylist()))})"


def outcome(read: Callable[..., pa.Table], data: pa.Table) -> object:
    """Fingerprint every row but for its vector, and the changed rows whole."""
    return consume.contents(read(columns=NARROW)), consume.contents(read(filter=key_filter(data)))


def run_grebe(engine: grebe.Engine, checker: Client, clean: Path, change: Change, trial: Trial) -> Run:
    space, (_, data) = engine.space, change.draw(trial.rng())
    with space.scratch(clean) as path:
        others = clips.keys(Trial().rng().choice(space.rows, 1000)).tolist()
        engine.call("read", trial, {"table": path.name, "keys": others})
        run = Run(
            change.ours(engine, path, data, trial)["seconds"], written=disk.size(path) - disk.size(clean)
        )
        if trial.check:
            run.answer = outcome(partial(checker.read, table=path.name), data)
        return run


def run_lance(space: Workspace, clean: Path, change: Change, method: str, trial: Trial) -> Run:
    rows, data = change.draw(trial.rng())
    with space.scratch(clean) as path:
        table = open_lance(f"{lance.schemes(clean)[-1]}://{path}")
        table.prewarm_index(f"{KEY}_idx")
        table.take(Trial().rng().choice(space.rows, 1000))
        run = timed(change.theirs[method], table, rows, data)
        run.written = disk.size(path) - disk.size(clean)
        if trial.check:
            run.answer = outcome(open_lance(path).to_table, data)
        return run


def contenders(space: Workspace, change: Change) -> list[Contender]:
    theirs = [
        Contender(lance.LANCE, f"{version}, {method}", partial(run_lance, space, path, change, method))
        for version, path in lance.datasets(space).items()
        for method in change.theirs
    ]
    clean, checker = grebe.dataset(space), space.enter_context(grebe.client(space))
    ours = [
        Contender(e.family, "", partial(run_grebe, e, checker, clean, change)) for e in grebe.engines(space)
    ]
    return ours + theirs


def update_by_address(table: Any, rows: clips.Ids, data: pa.Table) -> None:
    """Lance's low-level way, which is even spared finding the keys."""
    (fragment,) = table.get_fragments()
    updated, fields = fragment.update_columns(
        pa.table({"_rowid": rows.astype(np.uint64), "caption": data["caption"]})
    )
    table.commit(
        table, LanceOperation.Update(updated_fragments=[updated], fields_modified=fields), table.version
    )


def correct(space: Workspace) -> Iterator[Row]:
    """Correct 1% of the captions, scattered and in no order."""

    def draw(rng: np.random.Generator) -> tuple[clips.Ids, pa.Table]:
        rows = rng.choice(space.rows, space.rows // 100, replace=False)
        return rows, clips.corrections(rng, rows)

    change = Change(
        draw,
        lambda engine, path, data, trial: engine.put(path, data, trial, mode="backfill", read_version=1),
        {
            "rewrite_columns": lambda table, _, data: lance.patch(table, data),
            "rewrite_columns, BTREE": lambda table, _, data: lance.patch(table, data, use_index=True),
            "rewrite_rows": lambda table, _, data: lance.patch(table, data, "rewrite_rows"),
            "update_columns": update_by_address,
        },
    )
    everyone = contenders(space, change)
    yield from speedups("correct 1% of captions", space.race(everyone, rounds=5), 10)

    (ours, _), theirs = sides(everyone)
    trial = Trial()
    written = ours.run(trial).written
    text = consume.value_bytes(draw(trial.rng())[1]["caption"].chunk(0)).size
    leanest = listing([min(theirs, key=lambda c: c.runs[0].written)], lambda c: size(c.runs[0].written))
    met = written <= 2 * text + 64_000
    yield Row(
        f"bytes written for {size(text)} of text",
        size(written),
        leanest,
        times(written / text),
        "≤ 2x + 64 KB",
        met,
    )


def upsert(space: Workspace) -> Iterator[Row]:
    """Upsert 1,000 whole rows, half of them new."""

    def draw(rng: np.random.Generator) -> tuple[clips.Ids, pa.Table]:
        rows = np.concatenate([rng.choice(space.rows, 500, replace=False), space.rows + np.arange(500)])
        rng.shuffle(rows)
        return rows, clips.make(rng, rows, space.dim)

    def merge(use_index: bool, table: Any, _: clips.Ids, data: pa.Table) -> None:
        builder = table.merge_insert(KEY).when_matched_update_all().when_not_matched_insert_all()
        builder.use_index(use_index).execute(data)

    change = Change(
        draw,
        lambda engine, path, data, trial: engine.put(path, data, trial, mode="upsert"),
        {"merge_insert": partial(merge, False), "merge_insert, BTREE": partial(merge, True)},
    )
    return speedups("upsert 1,000 rows", space.race(contenders(space, change), rounds=9), 3)


def delete(space: Workspace) -> Iterator[Row]:
    """Delete 1,000 keys."""

    def draw(rng: np.random.Generator) -> tuple[clips.Ids, pa.Table]:
        rows = rng.choice(space.rows, 1000, replace=False)
        return rows, pa.table({KEY: clips.keys(rows)})

    def ours(engine: grebe.Engine, path: Path, data: pa.Table, trial: Trial) -> dict[str, Any]:
        return engine.call("delete", trial, {"table": path.name, "keys": data[KEY].to_pylist()})

    change = Change(
        draw,
        ours,
        {
            "IN list, BTREE": lambda table, _, data: table.delete(key_filter(data)),
            "merge_insert": lambda table, _, data: lance.delete(table, data),
            "merge_insert, BTREE": lambda table, _, data: lance.delete(table, data, use_index=True),
        },
    )
    return speedups("delete 1,000 keys", space.race(contenders(space, change), rounds=9), 3)
