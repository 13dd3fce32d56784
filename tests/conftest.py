import pytest
from client import serve


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def client(store):
    with serve(store, "--compact-interval", "0") as (client, _):
        yield client
