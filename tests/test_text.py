"""Text and sparse search over Flight, against other people's arithmetic."""

import bm25s
import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse


def captions(rng, n):
    return [" ".join(f"w{x % 500}" for x in rng.zipf(1.3, rng.integers(1, 25))) for _ in range(n)]


def assert_best(found, scores, k):
    """The rows found have the right scores, and no others have better ones."""
    assert found["_score"].to_pylist() == pytest.approx([scores[i] for i in found["id"].to_pylist()], 1e-5)
    assert found["_score"].to_pylist() == pytest.approx(sorted(scores.values(), reverse=True)[:k], 1e-5)


@pytest.mark.parametrize("options", [{}, {"k1": 2.0, "b": 0.3}])
def test_scores_are_those_of_bm25s_through_every_change(client, table, options):
    rng = np.random.default_rng(20)
    live = dict(enumerate(captions(rng, 6000)))

    def check():
        theirs = bm25s.BM25(method="lucene", **{"k1": 1.2, "b": 0.75, **options})
        theirs.index([caption.split() for caption in live.values()], show_progress=False)
        for query in captions(rng, 8):
            scores = zip(live, theirs.get_scores(query.split()), strict=True)
            search = {"k": 20, "text": {"column": "caption", "query": query, **options}}
            found = client.read(table=table, columns=["id"], filter="id % 3 > 0", search=search)
            assert_best(found, {i: score for i, score in scores if score > 0 and i % 3 > 0}, 20)

    client.append(table, pa.table({"id": list(live), "caption": list(live.values())}), primary_key=["id"])
    check()
    assert client.action("index", table=table, column="caption")["type"] == "text"
    check()
    changed = dict(zip([*range(0, 6000, 40), *range(6000, 6100)], captions(rng, 250), strict=True))
    client.put(pa.table({"id": list(changed), "caption": list(changed.values())}), table=table, mode="upsert")
    client.action("delete", table=table, filter="id % 50 = 1")
    live = {i: caption for i, caption in (live | changed).items() if i % 50 != 1}
    check()
    client.action("index", table=table, column="caption")
    check()


def test_options_and_batches(client, table, refused):
    client.append(
        table, pa.table({"caption": pa.array(["Red cars", "a car, red", "red"]).dictionary_encode()})
    )
    client.action("index", table=table, column="caption", params={"language": "english"})

    def find(**text):
        found = client.read(table=table, columns=["_row_id"], search={"text": {"column": "caption", **text}})
        return found.drop_columns("_score").to_pydict()

    assert find(query="red car", match="all") == {"_row_id": [0, 1]}
    assert find(queries=['"red car"', "a"]) == {"_row_id": [0, 1], "_query": [0, 1]}
    assert find(query="cars", language="none") == {"_row_id": [0]}
    with refused("INVALID_ARGUMENT", 'match is "most"'):
        find(query="red", match="most")
    with refused("INVALID_ARGUMENT", 'language is "elvish"'):
        client.action("index", table=table, column="caption", params={"language": "elvish"}, replace=True)


@pytest.mark.parametrize("shape", ["map", "struct"])
def test_dot_products_are_those_of_scipy(client, table, shape):
    rng = np.random.default_rng(21)
    matrix, queries = (
        sparse.random_array((n, 300), density=0.05, format="csr", rng=rng, data_sampler=rng.normal)
        for n in (5000, 5)
    )
    if shape == "map":
        column = pa.MapArray.from_arrays(matrix.indptr, matrix.indices, matrix.data)
    else:
        lists = [pa.ListArray.from_arrays(matrix.indptr, values) for values in (matrix.indices, matrix.data)]
        column = pa.StructArray.from_arrays(lists, ["indices", "values"])
    client.append(table, pa.table({"id": range(5000), "v": column}))
    for _ in range(2):
        for i in range(5):
            query, products = queries[[i]], (matrix @ queries[[i]].T).tocoo()
            by = {"column": "v", "query": {"indices": query.indices.tolist(), "values": query.data.tolist()}}
            found = client.read(table=table, columns=["id"], search={"k": 30, "sparse": by})
            assert_best(found, dict(zip(products.row, products.data, strict=True)), 30)
        assert client.action("index", table=table, column="v")["type"] == "sparse"
