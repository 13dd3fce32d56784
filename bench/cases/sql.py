"""SQL through the ADBC driver, against DuckDB in the client's own process."""

import re
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from adbc_driver_flightsql import dbapi
from client import Client
from lance import dataset as open_lance

from bench import clips, grebe
from bench.cases.reads import VECTOR
from bench.peers import lance
from bench.query import Query
from bench.race import Contender, Run, Trial, timed_read
from bench.report import GREBE, Row, latency, listing, sides, size, speedups, throughput, times
from bench.workspace import Workspace

NATIVE = "DuckDB on a table of its own"
GROUPS = """SELECT duration::INT // 5 AS length, count(*) AS n, sum(views)::BIGINT AS views,
    max(score) AS best FROM {0} WHERE score > {least} GROUP BY 1 ORDER BY 1"""
JOIN = """SELECT country, device, count(*) AS n, sum(seconds)::BIGINT AS seconds, max(score) AS best
    FROM {0} plays JOIN {1} users USING (user_id) WHERE score > {least} GROUP BY ALL ORDER BY ALL"""


class Server:
    """A server, a connection to it, and the bytes that it has read from the store."""

    def __init__(self, space: Workspace, family: str = grebe.WARM) -> None:
        self.client: Client
        self.client, process = space.enter_context(grebe.server(space, family, ["--http=127.0.0.1:0"]))
        self.metrics = process.stdout.readline().split()[-1]
        connection = space.enter_context(dbapi.connect(self.client.address, autocommit=True))
        self.cursor = space.enter_context(connection.cursor())

    def answer(self, text: str) -> pa.Table:
        self.cursor.execute(text)
        return self.cursor.fetch_arrow_table()

    def stream(self, text: str) -> pa.RecordBatchReader:
        self.cursor.execute(text)
        return self.cursor.fetch_record_batch()

    def _total(self, name: str) -> float:
        with urllib.request.urlopen(self.metrics) as response:
            return sum(map(float, re.findall(rf"^grebe_{name}\S* (.*)$", response.read().decode(), re.M)))

    def reads(self, work: Callable[[], object]) -> float:
        before = self._total("read_bytes_total")
        work()
        while self._total("calls_in_flight"):
            time.sleep(0.01)
        return self._total("read_bytes_total") - before


def ask(answer: Callable[[str], pa.Table], query: str, tables: list[str], trial: Trial) -> Run:
    """Each trial has a filter of its own, which keeps from 30% to 90% of the rows."""
    text = query.format(*tables, least=f"{trial.rng().uniform(0.1, 0.7):.4f}")
    start = time.perf_counter()
    rows = answer(text)
    return Run(time.perf_counter() - start, rows.to_pylist())


def in_duckdb(con: duckdb.DuckDBPyConnection) -> Callable[[str], pa.Table]:
    return lambda text: con.sql(text).to_arrow_table()


def ours(servers: dict[str, Server], query: str, *tables: Path) -> list[Contender]:
    names = [f'"{table.name}"' for table in tables]
    return [Contender(family, "", partial(ask, s.answer, query, names)) for family, s in servers.items()]


def servers_of(space: Workspace) -> dict[str, Server]:
    return {family: Server(space, family) for family in grebe.SERVER_FLAGS}


def group(space: Workspace) -> Iterator[Row]:
    """SQL: filter and group the scalars of the table with embeddings, against DuckDB over pylance."""
    table, servers, con = grebe.dataset(space), servers_of(space), duckdb.connect()
    contenders = ours(servers, GROUPS, table)
    for version, path in lance.datasets(space).items():
        for scheme in lance.schemes(path):
            for rows in (1 << 14, 1 << 16, 1 << 18):
                options: dict[str, Any] = {
                    "batch_size": rows,
                    "use_scalar_index": False,
                    "late_materialization": False,
                }
                name = f"lance_{len(contenders)}"
                con.register(name, open_lance(f"{scheme}://{path}", default_scan_options=options))
                run = partial(ask, in_duckdb(con), GROUPS, [name])
                contenders.append(Contender("DuckDB over pylance", f"{version}, {scheme}, {rows}", run))
    con.from_arrow(open_lance(path).to_table(clips.SCALARS)).create("native")
    contenders.append(Contender(NATIVE, "", partial(ask, in_duckdb(con), GROUPS, ["native"])))
    yield from speedups("filter and group by", space.race(contenders, rounds=9, turn=5), 2, limit=NATIVE)
    read = servers[grebe.OFF].reads(lambda: contenders[1].run(Trial()))
    scalars = sum(file.stat().st_size for file in (table / "_data").glob("*.parquet"))
    yield Row(
        "its reads, cache off",
        size(read),
        f"the scalars' files: {size(scalars)}",
        "",
        "no vector byte",
        read < scalars,
    )


def plays_and_users(rows: int) -> dict[str, pa.Table]:
    rng, users = np.random.default_rng(0), rows // 100
    plays = {
        "play_id": np.arange(rows),
        "user_id": clips.keys(rng.integers(0, users, rows)),
        "device": pa.array(["phone", "tablet", "laptop", "television"]).take(rng.integers(0, 4, rows)),
        "seconds": rng.geometric(1e-2, rows).astype(np.int32),
        "score": rng.random(rows, dtype=np.float32),
    }
    countries = clips.WORDS.take(rng.integers(0, 50, users))
    return {
        "plays": pa.table(plays),
        "users": pa.table({"user_id": clips.keys(np.arange(users)), "country": countries}),
    }


def join(space: Workspace) -> Iterator[Row]:
    """SQL: join and group 10M rows of scalars, against DuckDB on Parquet files."""

    def load(name: str, path: Path) -> None:
        with grebe.client(space) as client:
            client.append(path.name, plays_and_users(10 * space.rows)[name])

    def write(path: Path) -> None:
        path.mkdir()
        for name, rows in plays_and_users(10 * space.rows).items():
            con.from_arrow(rows).to_parquet(str(path / f"{name}-DuckDB's"))
            pq.write_table(rows, path / f"{name}-pyarrow's")
            pq.write_table(rows, path / f"{name}-uncompressed", 1 << 17, compression="none")

    con, names = duckdb.connect(), ["plays", "users"]
    con.execute("SET parquet_metadata_cache = true; SET enable_progress_bar = false")
    tables, files = (
        [space.dataset(f"grebe-{n}", partial(load, n)) for n in names],
        space.dataset("parquet-plays", write),
    )
    contenders = ours(servers_of(space), JOIN, *tables)
    for setting in ("DuckDB's", "pyarrow's", "uncompressed"):
        sources = [f"read_parquet($${files}/{name}-{setting}$$)" for name in names]
        contenders.append(
            Contender("DuckDB on Parquet", setting, partial(ask, in_duckdb(con), JOIN, sources))
        )
    mine, (peer,) = sides(space.race(contenders, rounds=9))
    for c in mine:
        ratio, work = c.seconds / peer.seconds, "join and group by" + c.family.removeprefix(GREBE)
        yield Row(work, latency(c), listing([peer]), times(ratio), "at most 1.5x its time", ratio <= 1.5)


def scan(space: Workspace) -> Iterator[Row]:
    """SQL: select the vectors through ADBC, against pyarrow's DoGet on the same server."""
    name, server = grebe.dataset(space).name, Server(space)
    text = f'SELECT {VECTOR[0]} FROM "{name}"'
    contenders = [
        Contender(GREBE, "", lambda trial: timed_read(trial, lambda: server.stream(text))),
        Contender("DoGet", "", partial(grebe.flight_read, server.client, Query(VECTOR), table=name)),
    ]
    (adbc,), (bare,) = sides(space.race(contenders, rounds=5))
    share, figure = bare.seconds / adbc.seconds, throughput(space.rows * space.dim * 4)
    yield Row(
        "select vectors", figure(adbc), listing([bare], figure), f"{share:.0%}", "90% of DoGet", share >= 0.9
    )


def abandoned(space: Workspace) -> Iterator[Row]:
    """SQL: what the server reads for a SELECT * that is dropped, as by each query under ATTACH."""

    def drop(after: float) -> None:
        with server.stream(f'SELECT * FROM "{name}"') as batches:
            batches.read_next_batch()
            time.sleep(after)

    name, server = grebe.dataset(space).name, Server(space, grebe.OFF)
    for work, after in [("at once", 0), ("after half a second", 0.5)]:
        most = max(server.reads(partial(drop, after)) for _ in range(10))
        yield Row(f"SELECT *, dropped {work}; the most of 10", size(most), "", "", "under 16 MB", most < 16e6)
