"""Takes over Flight while the same server streams four full scans."""

import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
from client import Client

from bench import ROOT, grebe
from bench.bucket import Bucket
from bench.cases.reads import VECTOR
from bench.cases.remote import our_table
from bench.query import Query
from bench.race import Trial
from bench.report import Row, duration, times
from bench.workspace import Workspace

SCANS, SECONDS = 4, 12


def p99(client: Client, table: str, query: Query) -> float:
    seconds, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        seconds.append(grebe.flight_read(client, query, Trial(), table=table).seconds)
    return float(np.percentile(seconds, 99))


def beside_scans(space: Workspace, where: str, table: str, flags: list[str]) -> Row:
    query, pipe = Query(VECTOR, 100, space.rows), subprocess.PIPE
    with grebe.client(space, flags=flags) as client:
        for _ in range(10):
            grebe.flight_read(client, query, Trial(), table=table)
        idle = p99(client, table, query)
        # In this process, the scans would make the takes wait for Python's lock.
        command = [sys.executable, "-m", "bench.scanner", client.address, table, str(SCANS)]
        with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as scans:
            assert scans.stdout
            scans.stdout.readline()
            busy = p99(client, table, query)
            rate = float(scans.communicate()[0]) / 1e9
    ours, work = (
        f"{duration(busy)}, while the scans get {rate:.2f} GB/s",
        f"p99 of taking 100 vectors, {where}",
    )
    return Row(work, ours, f"idle: {duration(idle)}", times(busy / idle), "≤ 5x idle", busy <= 5 * idle)


def busy(space: Workspace) -> Iterator[Row]:
    """Flight: the 99th percentile of takes beside four scans, on S3 and on disk."""
    bucket = Bucket(space)
    yield beside_scans(space, "S3", our_table(space, bucket).name, ["--store", bucket.location])
    yield beside_scans(space, "local disk", grebe.dataset(space).name, [])
