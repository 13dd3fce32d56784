"""Search and indexes through the package."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse

import grebe


def ids(found):
    return found["id"].to_pylist()


def test_a_query_can_be_any_sort_of_vector(t):
    stored = t.take([7], ["vector"])["vector"][0]
    for query in [[7] * 4, (7.1,) * 4, np.full(4, 7, np.float16), np.full(8, 7, np.float32)[::2], stored]:
        assert ids(t.search(query, k=1)) == [7]
    found = t.search(np.full((2, 4), [[3], [50]]), "vector", k=2, columns="id", filter="id != 4", batch=True)
    assert found.to_pydict() == {"id": [3, 2, 50, 49], "_distance": [0, 4, 0, 4], "_query": [0, 0, 1, 1]}
    assert ids(t.search([1] * 4, k=1, metric="dot")) == [99]


def test_a_float64_query_is_not_rounded(db, table):
    t = db.create_table(table, {"id": [0, 1], "v": pa.array([[1], [1 + 2**-30]], pa.list_(pa.float64(), 1))})
    assert ids(t.search([1 + 2**-30], k=1)) == [1]


def test_rankings_fuse(t):
    parts = [grebe.Vector("vector", [3] * 4), grebe.Vector("vector", [60] * 4, weight=2)]
    found = t.search(parts, k=2, columns="id", fusion="weights", depth=2)
    assert found.to_pydict() == {"id": [60, 3], "_score": [2, 1]}


def test_text_and_sparse_vectors_join_in(t):
    weights = scipy.sparse.csr_array(([1.0, 2.0], ([0, 1], [5, 5])), shape=(2, 9))
    t.update({"id": [20, 30], "words": weights}, read_version="latest")
    assert ids(t.search("Clip 42", k=1)) == [42]
    assert ids(t.search(["7", "8 9"], batch=True, match="all")) == [7]
    for query in [{5: 1}, weights[[0]], weights[0]]:
        assert t.search(query, columns="id").to_pydict() == {"id": [30, 20], "_score": [2, 1]}
    parts = [grebe.Vector("vector", [21] * 4), grebe.Sparse("words", {5: 1}), grebe.Text("caption", "20")]
    assert ids(t.search(parts, k=1)) == [20]


def test_categories_are_text_and_so_is_an_array_of_strings(t):
    words = pa.array(["red", "blue"]).dictionary_encode()
    t.overwrite(pa.table({"id": [0, 1], "word": words}), replace_schema=True)
    found = t.search(np.array(["blue", "red"]), batch=True)
    assert (ids(found), found.schema.metadata[b"grebe.language"]) == ([1, 0], b"none")


def test_bad_searches_name_their_cause(t):
    t.update({"id": [0], "other": np.zeros((1, 2), np.float32)}, read_version="latest")
    for query, column, text in [
        ([1] * 4, None, "name the column"),
        ([float("nan")] * 4, "vector", "holds NaN"),
        ([[1], [1, 2]], "vector", "a list of numbers"),
        (grebe.Vector("vector", [1] * 4), "vector", "to each grebe.Vector"),
    ]:
        with pytest.raises(grebe.InvalidError, match=text):
            t.search(query, column)


def test_serving_follows_a_tag(t):
    with pytest.raises(grebe.ConflictError, match="has no index"):
        t.promote("serving", indexed="vector", wait=datetime.timedelta(milliseconds=30))
    assert t.create_index("vector")["rows"] == 100
    t.promote("serving", indexed="vector")
    serving = t.follow("serving")
    t.update({"id": [7], "vector": np.full((1, 4), 500, np.float32)}, read_version="latest")
    assert ids(serving.search([500] * 4, k=1)) == [99]
    t.create_index("vector")
    t.promote("serving", indexed="vector")
    assert ids(serving.search([500] * 4, k=1)) == [7]
    t.drop_index("vector")
    assert (t.indexes(), [index["indexed"] for index in serving.indexes()]) == ([], [100])
