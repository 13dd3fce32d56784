"""A table with a long history, against one with ten versions.

Each version is a real append of one row in one file, with an ascending primary key, and there is one
for every ten rows of the main table. Lance lists every file in every manifest, so that history would
take it hundreds of gigabytes: its table has as many fragments, simulated, but only two versions.
"""

import dataclasses
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from lance import LanceOperation
from lance import dataset as open_lance

from bench import clips, disk, grebe
from bench.peers import lance
from bench.race import Contender, Run, Trial, require_equal, timed
from bench.report import GREBE, Row, latency, size, times
from bench.workspace import Workspace

SHORT, COMMITS = 10, 2000
MAX_BYTES, MAX_RATIO = 256_000, 3


def single_rows(start: int, count: int) -> pa.Table:
    rows = pa.table({clips.KEY: np.arange(start, start + count), "score": np.linspace(0, 1, count)})
    return pa.Table.from_batches(rows.to_batches(1))


def build_grebe(space: Workspace, versions: int, path: Path) -> None:
    with space.part() as part:
        engine = grebe.Engine(part, GREBE, "-hasty")
        engine.put(path, single_rows(0, versions), grebe.UNTIMED, writers=1, primary_key=[clips.KEY])


def build_lance(files: int, path: Path) -> None:
    table = lance.create(path, single_rows(0, 1), "2.0")
    (fragment,) = table.get_fragments()
    copies = [dataclasses.replace(fragment.metadata, id=0) for _ in range(files - 1)]
    table.commit(table, LanceOperation.Append(copies), table.version)


class Tables:
    """Scratch copies of Grebe's and Lance's tables with some number of files."""

    def __init__(self, space: Workspace, engine: grebe.Engine, files: int) -> None:
        ours = space.dataset(f"grebe-history-{files}", partial(build_grebe, space, files))
        theirs = space.dataset(f"lance-history-{files}", partial(build_lance, files))
        self.ours, self.theirs = (space.enter_context(space.scratch(path)) for path in (ours, theirs))
        self.engine, self.files, self.next_key = engine, files, files
        self.lance = open_lance(self.theirs)

    def open_grebe(self, trial: Trial) -> Run:
        reply = self.engine.call("open", trial, {"table": self.ours.name})
        return Run(reply["seconds"], reply["rows"] if trial.check else None)

    def open_lance(self, trial: Trial) -> Run:
        return Run(timed(open_lance, self.theirs).seconds, self.lance.count_rows() if trial.check else None)

    def append(self, engine: grebe.Engine, commits: int, trial: Trial) -> dict[str, Any]:
        self.next_key += commits
        return engine.put(self.ours, single_rows(self.next_key - commits, commits), trial, writers=1)

    def commit_grebe(self, trial: Trial) -> Run:
        return Run(self.append(self.engine, 1, trial)["seconds"])

    def commit_lance(self, _: Trial) -> Run:
        return timed(self.lance.insert, single_rows(0, 1))

    def first_commit_grebe(self, _: Trial) -> Run:
        os.sync()  # Lance leaves megabytes of manifest to be written back.
        with self.engine.space.part() as part:
            return Run(self.append(grebe.Engine(part), 1, grebe.UNTIMED)["seconds"])

    def first_commit_lance(self, _: Trial) -> Run:
        return timed(lambda: open_lance(self.theirs).insert(single_rows(0, 1)))


Method = Callable[[Tables, Trial], Run]


def compare(
    space: Workspace, work: str, both: list[Tables], ours: Method, theirs: Method, turn: int = 3
) -> Row:
    contenders = [
        Contender(family, "", partial(method, tables), f"{tables.files} files")
        for family, method in [(GREBE, ours), (lance.LANCE, theirs)]
        for tables in both
    ]
    long, short, lance_long, lance_short = space.race(contenders, rounds=5, turn=turn)
    ratio = long.seconds / short.seconds
    return Row(
        work,
        f"{latency(long)}, small table {latency(short)}",
        f"{lance.LANCE}: {latency(lance_long)}, small table {latency(lance_short)}",
        times(ratio),
        f"≤ {MAX_RATIO}x the small table",
        ratio <= MAX_RATIO,
    )


def commit_bytes(tables: Tables) -> Row:
    ours, theirs = disk.size(tables.ours), disk.size(tables.theirs)
    written = tables.append(tables.engine, COMMITS, grebe.UNTIMED)["written"]
    require_equal(counted=sum(written), growth=disk.size(tables.ours) - ours)
    require_equal(appended=tables.next_key, rows=tables.open_grebe(Trial(check=True)).answer)
    tables.commit_lance(grebe.UNTIMED)
    return Row(
        f"bytes of the largest of {COMMITS:,} small commits",
        f"{size(max(written))}, median {size(float(np.median(written)))}",
        f"{lance.LANCE}: {size(disk.size(tables.theirs) - theirs)}",
        "",
        f"≤ {size(MAX_BYTES)}",
        max(written) <= MAX_BYTES,
    )


def history(space: Workspace) -> Iterator[Row]:
    """Go API: open and commit to a table of 100,000 files and versions."""
    engine, files = grebe.Engine(space), space.rows // 10
    both = [Tables(space, engine, files), Tables(space, engine, SHORT)]
    os.sync()  # A commit's fsync must not pay for the copies.
    yield compare(space, f"open, {files:,} files and versions", both, Tables.open_grebe, Tables.open_lance)
    yield compare(space, "append one row to it", both, Tables.commit_grebe, Tables.commit_lance)
    yield compare(
        space, "open and append one row", both, Tables.first_commit_grebe, Tables.first_commit_lance, 1
    )
    yield commit_bytes(both[0])
