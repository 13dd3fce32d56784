import pytest
from faults import Proxy, SharedServer, clips, use_checkout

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
