import re
import uuid
from contextlib import contextmanager

import pyarrow as pa
import pytest
from client import serve

# How pyarrow words each gRPC code.
CODES = {
    "INVALID_ARGUMENT": "invalid argument error",
    "NOT_FOUND": "not found error",
    "ALREADY_EXISTS": "already exists error",
    "ABORTED": "aborted error",
    "DATA_LOSS": "data loss error",
    "UNIMPLEMENTED": "unimplemented error",
}


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def client(store):
    with serve(store, "--compact-interval", "0") as (client, _):
        yield client


@pytest.fixture
def table():
    """A table name that no other test uses."""
    return "t" + uuid.uuid4().hex


@pytest.fixture
def refused():
    """Expect an error with a gRPC code, and a message that has some text."""

    @contextmanager
    def expect(code, text):
        with pytest.raises(pa.ArrowException, match=f"(?s){CODES[code]}.*{re.escape(text)}"):
            yield

    return expect


@pytest.fixture
def files(store, table):
    """Return the table's files, with their sizes and times."""

    def listing(below=""):
        found = (p for p in (store / table / below).rglob("*") if p.is_file())
        return {p: (p.stat().st_size, p.stat().st_mtime_ns) for p in found}

    return listing
