import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from faults import clips
from scipy import sparse

import grebe
from grebe import _write

ROWS = clips(6, 100)
FORMS = {
    "table": lambda: ROWS,
    "batch": lambda: ROWS.to_batches()[0],
    "reader": lambda: ROWS.to_reader(2),
    "batches": lambda: ROWS.to_batches(4),
    "dataset": lambda: pyarrow.dataset.dataset(ROWS),
    "pandas": ROWS.to_pandas,
    "pandas with an index": lambda: ROWS.to_pandas().set_index("id"),
    "polars": lambda: pl.DataFrame(ROWS),
    "lazy polars": lambda: pl.DataFrame(ROWS).lazy(),
    "dicts": ROWS.to_pylist,
    "columns": lambda: {**ROWS.to_pydict(), "vector": np.asfortranarray(grebe.to_numpy(ROWS["vector"]))},
    "mixed stream": lambda: iter([ROWS[:2], ROWS[2:4].to_pylist(), ROWS[4:].to_pandas()]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_goes_in(t, form):
    assert t.append(FORMS[form]()) == (2, 6)
    assert t.to_table(filter="id >= 100").equals(ROWS)


def test_a_table_can_be_copied(db, t):
    assert db.create_table(t.name + "-copy", t).to_table().equals(clips(100))


def test_every_form_comes_out(t):
    pd.testing.assert_frame_equal(t.to_pandas(["id", "caption"]), clips(100).to_pandas()[["id", "caption"]])
    assert t.to_polars().equals(pl.DataFrame(clips(100)))
    assert pa.table(t).equals(clips(100))
    assert t.to_numpy("vector").tolist() == clips(100)["vector"].to_pylist()
    assert sum(len(batch["vector"]) for batch in t.scanner().to_numpy_batches()) == 100


def test_numpy_views_the_received_buffer(t):
    column = t.take([5, 6, 7])["vector"][1:]
    matrix = grebe.to_numpy(column)
    assert matrix[:, 0].tolist() == [6, 7]
    assert matrix.ctypes.data == column.chunk(0).values.buffers()[1].address + 16


def test_null_vectors_become_nan(t):
    t.append([{"id": 100}])
    np.testing.assert_array_equal(t.to_numpy("vector", filter="id >= 99"), [[99] * 4, [np.nan] * 4])


def test_tensors_keep_their_shape(db, table):
    tensor = np.arange(24, dtype=np.float16).reshape(2, 3, 4)
    np.testing.assert_array_equal(db.create_table(table, {"x": tensor}).to_numpy("x"), tensor, strict=True)


def test_dicts_need_not_share_keys(db, table):
    assert db.create_table(table, [{"a": 1}, {"b": "x"}]).to_table().to_pydict() == {
        "a": [1, None],
        "b": [None, "x"],
    }


def test_sparse_rows(db, table):
    matrix = sparse.csr_array(([1.0, 2.0, 3.0, 4.0], [7, 2, 7, 0], [0, 3, 3, 4]), shape=(3, 9))
    t = db.create_table(table, {"s": matrix})
    t.append([{"s": sparse.csr_matrix(matrix)[2]}, {"s": None}])
    t.append(pd.DataFrame({"s": [sparse.csr_matrix(matrix)[2]]}))
    last = {"indices": [0], "values": [4.0]}
    first = [{"indices": [2, 7], "values": [2.0, 4.0]}, {"indices": [], "values": []}]
    assert t.to_table()["s"].to_pylist() == [*first, last, last, None, last]
    assert t.describe()["groups"][0]["format"] == "vortex"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"id": [100, 101], "vector": [[1.0] * 4, [1.0] * 3]},
            '"vector", row 1: expected dimension 4, got 3',
        ),
        ({"id": [100], "vector": np.ones((1, 5))}, r"vector.*(dimension 4|\[4\])"),
        ({"id": [100, 101, "x", 103]}, "'id', row 2"),
        (pd.DataFrame({"id": [100, 101, "x"]}), "'id', row 2"),
        ({"id": [100, 100.5]}, '"id", row 1'),
        ({"id": [100], "caption": [1]}, "caption"),
        ({"id": [100], "caption": "text"}, "'caption' needs a value for each row"),
        ({"id": [100], "caption": ["a", "b"]}, "'caption' has 2 rows, but 'id' has 1"),
        (np.ones((2, 2)), "cannot write a ndarray"),
        ([1, 2], "cannot write a int"),
        ([], "no columns"),
    ],
)
def test_bad_data_is_named(t, data, message):
    with pytest.raises(grebe.InvalidError, match=message):
        t.append(data)
    assert t.version == 1


def test_a_schema_converts_without_loss(db, table):
    schema = pa.schema({"n": pa.int8(), "v": pa.list_(pa.float32(), 2)})
    assert db.create_table(table, [{"n": 1, "v": [1, 2]}], schema=schema).schema.equals(schema)
    for row, column in (({"n": 1.5}, "n"), ({"n": 300}, "n"), ({"v": [1]}, "v")):
        with pytest.raises(grebe.InvalidError, match=f"'{column}', row 1"):
            db[table].append([{"n": 1}, row], schema=schema)


def test_a_long_stream_is_several_uploads_and_one_version(t, monkeypatch):
    monkeypatch.setattr(_write, "UPLOAD_BYTES", 1)
    assert len(t.stage(ROWS.to_reader(2))) == 3
    assert t.append(ROWS.to_reader(2)) == (2, 6)
    assert t.to_table(filter="id >= 100").equals(ROWS)
    with pytest.raises(grebe.InvalidError, match='"vector", row 3'):
        t.append(iter([clips(3, 200), {"id": [300], "vector": [[1.0]]}]))


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), OSError("Flight returned unavailable error, with message: ")]
)
def test_a_stream_that_fails_commits_nothing(t, error):
    def rows():
        yield ROWS
        raise error

    with pytest.raises(type(error)) as raised:
        t.append(rows())
    assert raised.value is error
    assert t.version == 1
