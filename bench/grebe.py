"""Grebe's two doors: the Go API, in a child process, and flightsrv."""

import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from client import Client, serve
from pyarrow import flight

from bench import ROOT, clips
from bench.query import Query
from bench.race import Contender, Run, Trial, timed_read
from bench.report import GREBE
from bench.workspace import Workspace

WARM, OFF = f"{GREBE}, cache warm", f"{GREBE}, cache off"
SERVER_FLAGS = {WARM: [], OFF: ["--cache-size", "0"]}
UNTIMED = Trial()


class Engine:
    """A grebebench process, which times the Go API from within."""

    def __init__(self, space: Workspace, family: str = GREBE, *flags: str, **env: str) -> None:
        self.space, self.family = space, family
        command = [str(ROOT / "bin" / "grebebench"), "-store", str(space.store), *flags]
        pipe = subprocess.PIPE
        self.process = space.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=os.environ | env)
        )

    def call(self, op: str, trial: Trial, request: dict[str, Any], **command: Any) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        if trial.timed and self.space.options.profile:
            command["profile"] = str(self.profile_path())
        command |= {"op": op, "request": request, "check": trial.check}
        print(json.dumps(command), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return dict(json.loads(line))
        raise RuntimeError(f"grebebench failed to {op}")

    def profile_path(self) -> Path:
        directory = self.space.store.parent / "profiles"
        directory.mkdir(exist_ok=True)
        return directory / (re.sub(r"\W+", "-", self.space.case + self.family.removeprefix(GREBE)) + ".prof")

    def read(self, table: Path, query: Query, trial: Trial, cold: bool = False) -> Run:
        reply = self.call("read", trial, {"table": table.name, **query.request(trial)}, cold=cold)
        return Run(reply["seconds"], (reply["rows"], *reply["checksums"]) if trial.check else reply["rows"])

    def put(self, table: Path, data: pa.Table, trial: Trial, writers: int = 0, **put: Any) -> dict[str, Any]:
        """Write the data in one commit, or given writers, each of its batches in its own."""
        with self.space.scratch() as directory:
            directory.mkdir()
            path = str(directory / "batches.arrow")
            with pa.ipc.new_file(path, data.schema) as file:
                file.write_table(data)
            request = {"table": table.name, "expect_rows": len(data), "mode": "append", **put}
            return self.call("put", trial, request, batches=path, writers=writers)


def engines(space: Workspace, **env: str) -> list[Engine]:
    return [Engine(space, WARM, **env), Engine(space, OFF, "-cache-bytes=-1", **env)]


def readers(space: Workspace, table: Path, query: Query, **env: str) -> list[Contender]:
    return [Contender(e.family, "", partial(e.read, table, query)) for e in engines(space, **env)]


def server(
    space: Workspace, family: str = WARM, flags: Sequence[str] = ()
) -> AbstractContextManager[tuple[Client, Any]]:
    return serve(space.store, "--compact-interval", "0", *SERVER_FLAGS[family], *flags)


@contextmanager
def client(space: Workspace, family: str = WARM, flags: Sequence[str] = ()) -> Iterator[Client]:
    with server(space, family, flags) as (connection, _):
        yield connection


def stream(connection: Client, **request: Any) -> pa.RecordBatchReader:
    """Read batch by batch, where Client.read would hold the whole result."""
    return connection.flight.do_get(flight.Ticket(json.dumps(request))).to_reader()


def flight_read(connection: Client, query: Query, trial: Trial, **fields: Any) -> Run:
    return timed_read(trial, partial(stream, connection, **query.request(trial), **fields))


def dataset(space: Workspace) -> Path:
    def build(path: Path) -> None:
        with client(space) as connection:
            connection.append(path.name, clips.table(space.rows, space.dim), primary_key=[clips.KEY])

    return space.dataset("grebe", build)


def vortex_table(space: Workspace, path: Path, data: pa.Table) -> None:
    """Write a table with all of its columns in one Vortex file."""
    with space.part() as part:
        engine = Engine(part, GREBE, f"-file-bytes={2 * data.nbytes}")
        engine.put(path, data, UNTIMED, group="all", format="vortex")
