"""Takes and scans: in process, over Flight, and of a small table on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from bench import clips, grebe
from bench.peers import lance, parquet, server, vortex
from bench.query import Query
from bench.race import Contender
from bench.report import Row, speedups, throughput
from bench.workspace import Workspace

VECTOR = ["embedding"]
WITH_CAPTION = [clips.KEY, "caption", "embedding"]
FROM_MEMORY = "pyarrow from memory, the limit"
SMALL_ROWS, SMALL_DIM = 40_000, 128


def in_process(space: Workspace, query: Query) -> list[Contender]:
    peers = lance.readers(lance.datasets(space), query) + vortex.readers(space, query)
    return grebe.readers(space, grebe.dataset(space), query) + peers


def take(space: Workspace) -> Iterator[Row]:
    """Go API: take 1,000 vectors."""
    winners = space.race(in_process(space, Query(VECTOR, 1000, space.rows)), rounds=7, turn=15)
    return speedups("take 1,000 vectors", winners, 5)


def take_caption(space: Workspace) -> Iterator[Row]:
    """Go API: take 1,000 vectors with caption and key."""
    winners = space.race(in_process(space, Query(WITH_CAPTION, 1000, space.rows)), rounds=7, turn=15)
    return speedups("take 1,000 with caption and key", winners, 5)


def scan(space: Workspace) -> Iterator[Row]:
    """Go API: scan the vectors."""
    winners = space.race(in_process(space, Query(VECTOR)), rounds=5)
    return speedups("scan vectors", winners, 2, throughput(space.rows * space.dim * 4))


def filtered_scan(space: Workspace) -> Iterator[Row]:
    """Go API: scan the scalars of the 6% of rows that pass a filter, which no statistics can skip."""
    query = Query(clips.SCALARS, above={"score": 0.875, "duration": 30.0})
    return speedups(f"scan scalars where {query.filter}", space.race(in_process(space, query), 7, turn=5), 2)


def over_flight(space: Workspace, query: Query) -> list[Contender]:
    peer = space.enter_context(server.client())
    contenders = [
        Contender(lance.LANCE, name, partial(grebe.flight_read, peer, query, table=uri, **options))
        for name, uri, options in lance.settings(lance.datasets(space), query)
    ]
    table = grebe.dataset(space).name
    for family in grebe.SERVER_FLAGS:
        connection = space.enter_context(grebe.client(space, family))
        contenders.append(Contender(family, "", partial(grebe.flight_read, connection, query, table=table)))
    limit, source = space.enter_context(server.client()), str(lance.dataset(space, "2.0"))
    for rows in [256, 1024]:
        run = partial(grebe.flight_read, limit, query, table=source, from_memory=True, batch_size=rows)
        # Its answer to a take has the right size, but other rows.
        contenders.append(Contender(FROM_MEMORY, f"batch_size={rows}", run, "any rows" if query.take else ""))
    return contenders


def flight_take(space: Workspace, count: int) -> Iterator[Row]:
    for work, columns in [("vectors", VECTOR), ("with caption and key", WITH_CAPTION)]:
        with space.part() as part:
            contenders = over_flight(part, Query(columns, count, space.rows))
            winners = part.race(contenders, 5, turn=15_000 // count)
            yield from speedups(f"take {count:,} {work}", winners, 4, limit=FROM_MEMORY)


def flight_take_100(space: Workspace) -> Iterator[Row]:
    """Flight: take 100 rows."""
    return flight_take(space, 100)


def flight_take_1000(space: Workspace) -> Iterator[Row]:
    """Flight: take 1,000 rows."""
    return flight_take(space, 1000)


def flight_scan(space: Workspace) -> Iterator[Row]:
    """Flight: scan the vectors in one stream."""
    contenders = over_flight(space, Query(VECTOR))
    figure = throughput(space.rows * space.dim * 4)
    return speedups("scan vectors", space.race(contenders, rounds=3), 2, figure, limit=FROM_MEMORY)


def small_table() -> pa.Table:
    rng = np.random.default_rng(0)
    return pa.table(
        {
            "id": np.arange(SMALL_ROWS),
            "name": [f"name_{i}" for i in range(SMALL_ROWS)],
            "value": rng.random(SMALL_ROWS),
            "vector": clips.vectors(rng, SMALL_ROWS, SMALL_DIM),
        }
    )


def on_one_thread(space: Workspace, query: Query) -> list[Contender]:
    ours = space.dataset("grebe-small", lambda path: grebe.vortex_table(space, path, small_table()))
    theirs = space.dataset("parquet-small", lambda path: parquet.write(path, small_table()))
    contenders = grebe.readers(space, ours, query, GOMAXPROCS="1") + parquet.readers(theirs, query)
    return space.race(contenders, rounds=7, turn=5)


def small_take(space: Workspace) -> Iterator[Row]:
    """One thread: take 1,000 whole rows of 40,000, our Vortex against pyarrow on Parquet."""
    query = Query(["id", "name", "value", "vector"], 1000, SMALL_ROWS)
    return speedups("take 1,000 of 40,000 rows", on_one_thread(space, query), 50)


def small_scan(space: Workspace) -> Iterator[Row]:
    """One thread: scan 40,000 vectors of 128 floats, our Vortex against pyarrow on Parquet."""
    return speedups("scan 40,000 vectors", on_one_thread(space, Query(["vector"])), 14)
