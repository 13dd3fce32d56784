import os

import numpy as np
import pyarrow as pa
import pytest
from faults import clips
from pyarrow import flight

import grebe
from grebe import _shared

ROWS = 5000


@pytest.fixture
def big(db, table):
    return db.create_table(table, clips(ROWS, dimension=64), primary_key="id")


def is_shared(result):
    address = result["id"].chunk(0).buffers()[1].address
    return any(0 <= address - slab.mapped.address < slab.mapped.size for slab in _shared._slabs)


def test_results_that_are_kept_never_change(big):
    rng, want, kept, shared = np.random.default_rng(0), big.to_table(), [], 0
    for _ in range(150):
        rows = rng.choice(ROWS, rng.integers(64, 3000))
        result = big.take(rows)
        shared += is_shared(result)
        assert result.equals(want.take(rows))
        if rng.random() < 0.2:
            kept.append((rows[5:9], grebe.to_numpy(result["id"][5:9])))
    assert 16 < shared < 150
    assert all(np.array_equal(rows, ids) for rows, ids in kept)


def test_a_forked_child_keeps_its_result(big):
    result, (wait, go) = big.take(range(100)), os.pipe()
    assert is_shared(result)
    if (child := os.fork()) == 0:
        os.read(wait, 1)
        os._exit(result["id"].to_pylist() != list(range(100)))
    del result
    for _ in range(20):
        big.take(range(100, 200))
    os.write(go, b".")
    assert os.waitpid(child, 0)[1] == 0


def test_errors_and_empty_results_are_as_usual(big):
    with pytest.raises(grebe.NotFoundError, match="never issued"):
        big.take([*range(100), ROWS])
    assert big.take([ROWS] * 100, missing="skip").equals(big.schema.empty_table())


def test_the_server_writes_only_to_the_memory_that_was_offered(db, big, tmp_path):
    ticket = flight.Ticket(f'{{"table": "{big.name}", "rows": [1, 2]}}')
    with open(tmp_path / "file", "wb") as file, open(os.memfd_create("grebe-other"), "wb") as memory:
        for offer in [f"{os.getpid()} {file.fileno()} name", f"{os.getpid()} {memory.fileno()} name", "?"]:
            options = flight.FlightCallOptions(headers=[(b"grebe-shared-memory", offer.encode())])
            assert flight.connect(db.url).do_get(ticket, options).read_all()["id"] == pa.chunked_array(
                [[1, 2]]
            )
        assert os.fstat(file.fileno()).st_size == os.fstat(memory.fileno()).st_size == 0
