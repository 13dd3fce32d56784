import re

import pytest
from adbc import Sql
from faults import Proxy, SharedServer, clips, eventually, use_checkout
from test_operations import fetch

import grebe

use_checkout()


@pytest.fixture(scope="session")
def db(tmp_path_factory):
    with grebe.connect(tmp_path_factory.mktemp("private"), server_flags=["--compact-interval=0"]) as db:
        yield db


@pytest.fixture
def t(db, table):
    """A table of 100 clips, keyed by id."""
    return db.create_table(table, clips(100), primary_key="id")


@pytest.fixture
def server(tmp_path):
    with SharedServer(tmp_path / "store") as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


class Meter:
    """A connection to a server with no cache, and what that server's DoGets have cost."""

    def __init__(self, server):
        self.address = server.url
        self.db, self._url = grebe.connect(server.url), server.process.stdout.readline().split()[-1]

    def _total(self, name):
        return sum(map(float, re.findall(rf'^grebe_{name}{{method="DoGet"}} (.*)$', fetch(self._url), re.M)))

    def cost(self, run):
        """Return what run returns, and the bytes read and rows sent once all its calls have ended."""
        before = self._total("read_bytes_total"), self._total("returned_rows_total")
        result = run()
        eventually(lambda: self._total("calls_in_flight") == 0)
        return (
            result,
            self._total("read_bytes_total") - before[0],
            self._total("returned_rows_total") - before[1],
        )


@pytest.fixture(scope="session")
def meter(tmp_path_factory):
    """Its table `wide` has 100,000 rows, with 100 MB of vectors."""
    with SharedServer(tmp_path_factory.mktemp("metered"), "--http=127.0.0.1:0", "--cache-size=0") as server:
        meter, rows = Meter(server), clips(100_000, dimension=256)
        meter.db.create_table("wide", rows.append_column("score", rows["id"].cast("float32")))
        with meter.db:
            yield meter


@pytest.fixture(scope="session")
def sql(client):
    with Sql(client.address) as sql:
        yield sql
