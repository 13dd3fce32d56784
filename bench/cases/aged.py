"""Reads after 100 commits, with no compaction, against the same reads of the clean table.

Half of the commits delete 1% of the rows between them, and half correct 1% of the captions, all
scattered. Lance corrects in its fastest way, which rewrites the whole column and so leaves it tidy.
"""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from lance import dataset as open_lance

from bench import clips, disk, grebe
from bench.peers import lance
from bench.query import Query
from bench.race import Contender
from bench.report import Row, label, latency, sides
from bench.workspace import Workspace

COMMITS = 100
TARGET = 0.7
EVERY_COLUMN = [*clips.SCALARS, "caption", "embedding"]


def victims(space: Workspace) -> list[clips.Ids]:
    """Return the rows to delete, and the rows to correct."""
    return np.split(np.random.default_rng(1).choice(space.rows, space.rows // 100 * 2, replace=False), 2)


def edits(space: Workspace) -> Iterator[tuple[pa.Table, pa.Table]]:
    rng = np.random.default_rng(2)
    deleted, corrected = (np.array_split(rows, COMMITS // 2) for rows in victims(space))
    for gone, fixed in zip(deleted, corrected, strict=True):
        yield pa.table({clips.KEY: clips.keys(gone)}), clips.corrections(rng, fixed)


def age_grebe(space: Workspace, path: Path) -> None:
    disk.link(grebe.dataset(space), path)
    with grebe.client(space) as client:
        for gone, corrections in edits(space):
            version = client.action("delete", table=path.name, keys=gone[clips.KEY].to_pylist())["version"]
            client.backfill(path.name, corrections, version)


def age_lance(space: Workspace, path: Path) -> None:
    disk.link(lance.dataset(space, "2.0"), path)
    table = open_lance(path)
    for gone, corrections in edits(space):
        lance.delete(table, gone)
        lance.patch(table, corrections)
        table.cleanup_old_versions(timedelta(0))  # Each version has its own copy of the captions.


def compare(space: Workspace, work: str, query: Query, rounds: int, turn: int = 1) -> Iterator[Row]:
    tables = {
        "clean": (grebe.dataset(space), lance.dataset(space, "2.0")),
        "aged": (
            space.dataset("grebe-aged", partial(age_grebe, space)),
            space.dataset("lance-aged", partial(age_lance, space)),
        ),
    }
    engines, contenders = grebe.engines(space), []
    for subject, (ours, theirs) in tables.items():
        readers = [Contender(e.family, "", partial(e.read, ours, query)) for e in engines]
        for contender in readers + lance.readers({"2.0": theirs}, query):
            contender.subject = subject
            contenders.append(contender)
    winners = space.race(contenders, rounds, turn)
    clean = {c.family: c for c in winners if c.subject == "clean"}

    def share(aged: Contender) -> float:
        return clean[aged.family].seconds / aged.seconds

    def figure(aged: Contender) -> str:
        return f"{latency(aged)}, clean {latency(clean[aged.family])}"

    grebes, (peer,) = sides([c for c in winners if c.subject == "aged"])
    beside = f"{peer.name}: {figure(peer)}, {share(peer):.0%}"
    for c in grebes:
        yield Row(
            label(work, c), figure(c), beside, f"{share(c):.0%}", f"{TARGET:.0%} of clean", share(c) >= TARGET
        )


def scan(space: Workspace) -> Iterator[Row]:
    """Scan every column, with 1% deleted and 1% corrected."""
    return compare(space, "scan every column", Query(EVERY_COLUMN), rounds=3)


def scalars(space: Workspace) -> Iterator[Row]:
    """Scan the scalars and captions, with 1% deleted and 1% corrected."""
    return compare(space, "scan scalars and captions", Query(EVERY_COLUMN[:-1]), rounds=7)


def take(space: Workspace) -> Iterator[Row]:
    """Take 1,000 whole rows, with 1% deleted and 1% corrected."""
    live = np.setdiff1d(np.arange(space.rows), victims(space)[0])
    return compare(space, "take 1,000 rows", Query(EVERY_COLUMN, 1000, live), rounds=7, turn=15)
