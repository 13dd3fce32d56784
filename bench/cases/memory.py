"""The server's peak resident memory (VmHWM), with a new server for each step."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import clips, consume, grebe
from bench.race import require_equal
from bench.report import Row, proc_field, size
from bench.workspace import Workspace

CACHE_MIB = {grebe.WARM: 1024, grebe.OFF: 0}
ALLOWANCE_MIB = 512


def large_table(space: Workspace) -> pa.Table:
    """Return 10 GB at the default size. All but the keys repeat, so the client holds little."""
    chunk = clips.table(10_000, space.dim)
    table = pa.concat_tables([chunk] * -(-space.rows * space.dim * 10_000 // 768 // chunk.nbytes))
    return table.set_column(0, clips.KEY, pa.array(clips.keys(np.arange(len(table)))))


def peak(work: str, family: str, pid: int) -> Row:
    mib, cache = int(proc_field(f"{pid}/status", "VmHWM").split()[0]) // 1024, CACHE_MIB[family]
    target = f"< {ALLOWANCE_MIB} MiB beyond the cache"
    return Row(f"{work}, cache of {cache} MiB", f"{mib} MiB", "", "", target, mib < cache + ALLOWANCE_MIB)


def load_and_scan(space: Workspace, family: str, path: Path, data: pa.Table, sent: object) -> Iterator[Row]:
    with grebe.server(space, family) as (client, process):
        client.append(path.name, data, primary_key=[clips.KEY])
        yield peak(f"load {size(data.nbytes)}", family, process.pid)
    with grebe.server(space, family) as (client, process):
        require_equal(sent=sent, read=consume.fingerprint(grebe.stream(client, table=path.name)))
        yield peak(f"scan {size(data.nbytes)}", family, process.pid)


def memory(space: Workspace) -> Iterator[Row]:
    """Flight: the server's peak memory while loading 10 GB in 2 MiB batches, and scanning it."""
    data = large_table(space)
    sent = consume.fingerprint(data.to_batches())
    for family in CACHE_MIB:
        with space.scratch() as path:
            yield from load_and_scan(space, family, path, data, sent)
