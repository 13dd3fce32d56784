"""Vortex.

Its Python writer always compresses, and a take then decodes far more than it returns. Other writers
need not compress, so its reader also gets an uncompressed file, which Grebe writes for it. Mapping
the file beats reading it, with or without the segment cache. A RepeatedScan fixes its row indices
when it is made, so it cannot serve fresh takes.
"""

import operator
import os
from collections.abc import Iterable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import vortex

from bench import clips, consume, grebe
from bench.query import Query
from bench.race import Contender, Run, Trial, timed_read
from bench.workspace import Workspace


def files(space: Workspace) -> dict[str, Path]:
    def compressed(path: Path) -> None:
        path.mkdir()
        vortex.io.write(clips.table(space.rows, space.dim), str(path / "clips.vortex"))

    def uncompressed(path: Path) -> None:
        grebe.vortex_table(space, path, clips.table(space.rows, space.dim))

    (default,) = space.dataset("vortex", compressed).rglob("*.vortex")
    (plain,) = space.dataset("vortex-uncompressed", uncompressed).rglob("*.vortex")
    return {"Vortex": default, "Vortex on an uncompressed file": plain}


def take(file: Any, schema: pa.Schema, rows: clips.Ids) -> Iterable[pa.RecordBatch]:
    """Vortex needs ascending indices, so the order asked for has to be restored."""
    ascending, places = np.unique(rows, return_inverse=True)
    indices = vortex.array(pa.array(ascending, pa.uint64()))
    taken = file.to_arrow(schema.names, indices=indices, schema=schema).read_all()
    return list(taken.take(places).to_batches())


def scan(file: Any, query: Query, batch_size: int | None) -> Any:
    expr = vortex.expr
    tests = [expr.column(c) > expr.literal(vortex.float_(32), v) for c, v in (query.above or {}).items()]
    return file.to_arrow(
        query.columns, expr=reduce(operator.and_, tests) if tests else None, batch_size=batch_size
    )


def readers(space: Workspace, query: Query) -> list[Contender]:
    def run(file: Any, workers: int, batch_size: int | None, trial: Trial) -> Run:
        if vortex.worker_threads() != workers:
            vortex.set_worker_threads(workers)
        rows = query.rows(trial)
        return timed_read(
            trial, lambda: scan(file, query, batch_size) if rows is None else take(file, schema, rows)
        )

    schema = clips.table(1, space.dim).select(query.columns).schema
    cores = len(os.sched_getaffinity(0))
    contenders = []
    for family, path in files(space).items():
        file = vortex.open(str(path), memory_map=True)
        consume.touch(file.to_arrow(query.columns, schema=schema))  # Takes would pay for page faults.
        # The calling thread works too, so no workers at all can be the fastest.
        for workers in sorted({0, cores - 1, cores}):
            for batch_size in [None, 1 << 16, 1 << 18, 1 << 20] if query.above else [None]:
                setting = f"mmap, {workers} workers" + (f", batch_size={batch_size}" if batch_size else "")
                contenders.append(Contender(family, setting, partial(run, file, workers, batch_size)))
    return contenders
