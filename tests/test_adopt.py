"""Parquet files that workers wrote, committed without a rewrite."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from client import serve

ROWS = 1000


@pytest.fixture
def write(client, store, table):
    client.append(
        table, pa.table({"k": range(ROWS), "text": [f"t{i}" for i in range(ROWS)]}), primary_key=["k"]
    )

    def write(name, data, **options):
        path = store / table / "_files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(data, path, **{"row_group_size": 64} | options)
        return {"path": f"_files/{name}", "rows": len(data)}

    return write


@pytest.fixture
def commit(client, table):
    def commit(*files, **request):
        request = {"mode": "backfill", "read_version": 1} | request
        return client.action("commit", table=table, files=files, **request)

    return commit


def values(ids):
    ids = [int(i) for i in ids]
    return {
        "vector": pa.array([[i, -i, 0.5] for i in ids], pa.list_(pa.float32(), 3)),
        "list": pa.array([None if i % 7 == 0 else [i] * (i % 4) for i in ids], pa.list_(pa.float64())),
        "label": pa.array([None if i % 5 == 0 else f"l{i % 3}" for i in ids]).dictionary_encode(),
        "at": pa.array(ids, pa.timestamp("us", "Asia/Tokyo")),
        "box": pa.array([None if i % 9 == 0 else {"x": i, "tags": ["a"] * (i % 3)} for i in ids]),
    }


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_files_are_read_in_place(client, store, table, files, write, commit, compression):
    shuffled = np.random.default_rng(0).permutation(600)
    parts = [
        write("job/a.parquet", pa.table({"_row_id": shuffled[:300], **values(shuffled[:300])})),
        write(
            "job/b.parquet",
            pa.table({"k": shuffled[300:], **values(shuffled[300:])}),
            data_page_version="2.0",
        ),
        write("job/c.parquet", pa.table(values(range(600, ROWS))), compression=compression)
        | {"start_index": 600, "end_index": ROWS},
        write("job/empty.parquet", pa.table({"_row_id": [0], **values([1])}).slice(0, 0)),
    ]
    data = files("_data")
    request = {"producer": "model", "inputs": ["text"], "group": "features", "id": "job"}
    assert commit(*parts, **request) == commit(*parts, **request) == {"version": 2, "rows": ROWS}
    assert files("_data") == data

    want = pa.table(values(range(ROWS)))
    with serve(store, "--cache-size", "0", "--compact-interval", "0") as (other, _):
        for reader in [client, other]:
            assert reader.read(table=table, columns=want.column_names).to_pylist() == want.to_pylist()
            rows = [999, 0, 64, 63, 0, 700]
            assert (
                reader.read(table=table, columns=want.column_names, rows=rows).to_pylist()
                == want.take(rows).to_pylist()
            )
    assert client.read(table=table, columns=["k"], filter="box.x = 701")["k"].to_pylist() == [701]
    assert len(client.read(table=table, pending={"column": "vector", "producer": "model"})) == 0
    assert client.action("verify", table=table)["problems"] == []

    client.action("compact", table=table)
    client.action("gc", table=table, retain_seconds=0)
    assert len(files("_files")) == len(parts)
    for path in files("_files"):
        path.unlink()
    assert client.read(table=table, columns=want.column_names).to_pylist() == want.to_pylist()


def test_new_rows_and_doubles_for_an_existing_vector_column(client, table, write, commit, refused):
    client.action("alter", table=table, add=[{"name": "v", "type": "fixed_size_list<float32>[2]"}])
    rows = pa.table({"k": [-1, -2, -3], "v": [[0.1, 0.2], None, [1.0, 2.0]]})
    assert commit(write("new.parquet", rows), mode="append", read_version=None)["rows"] == 3
    want = pa.array([[1, 2], None, [0.1, 0.2]], pa.list_(pa.float32(), 2))
    assert client.read(table=table, keys=[-3, -2, -1])["v"].to_pylist() == want.to_pylist()
    with refused("ALREADY_EXISTS", "primary key"):
        commit(write("again.parquet", rows), mode="append", read_version=None)
    with refused("INVALID_ARGUMENT", 'file "_files/long.parquet": column "v", row 1'):
        commit(write("long.parquet", pa.table({"k": [1, 2], "v": [[1.0, 2.0], [1.0]]})), read_version=3)


def test_what_is_wrong_is_named_and_changes_nothing(client, store, table, write, commit, refused):
    def part(name, start, end, column="score"):
        return write(name, pa.table({"_row_id": range(start, end), column: range(start, end)}))

    first, second = part("a", 0, 500), part("b", 500, ROWS)
    (store / table / "_files" / "text").write_text("not Parquet at all")
    (store / table / "_files" / "cut").write_bytes((store / table / "_files" / "b").read_bytes()[:-20])
    for code, text, files in [
        ("INVALID_ARGUMENT", "no file has rows 500, 501", [first]),
        ("INVALID_ARGUMENT", "row 499", [first, part("overlap", 499, ROWS)]),
        ("INVALID_ARGUMENT", "has 500 rows, not 501", [first, second | {"rows": 501}]),
        ("INVALID_ARGUMENT", "was never issued", [first, part("beyond", 500, ROWS + 1)]),
        ("INVALID_ARGUMENT", 'has columns ["other"]', [first, part("other", 500, ROWS, "other")]),
        ("INVALID_ARGUMENT", "span 10", [first | {"start_index": 0, "end_index": 10}]),
        ("INVALID_ARGUMENT", "listed twice", [first, first]),
        ("INVALID_ARGUMENT", "not a whole", [{"path": "_files/text"}]),
        ("INVALID_ARGUMENT", "not a whole", [{"path": "_files/cut"}]),
        ("INVALID_ARGUMENT", "below _files/", [{"path": "_files/../../other/_files/a"}]),
        ("INVALID_ARGUMENT", "below _files/", [{"path": "_metadata/manifest-1.avro"}]),
        ("INVALID_ARGUMENT", "no files", []),
        ("NOT_FOUND", "does not exist", [{"path": "_files/absent"}]),
    ]:
        with refused(code, text):
            commit(*files)
    assert commit(part("a", 0, 400), partial=True) == {"version": 2, "rows": 400}


def test_a_file_that_changes_gives_an_error(client, store, table, write, commit, refused):
    file = write("a", pa.table({"_row_id": range(ROWS), "score": range(ROWS)}), compression="none")
    commit(file)
    path = store / table / file["path"]
    data = bytearray(path.read_bytes())
    data[900] ^= 1
    path.write_bytes(data)
    with refused("DATA_LOSS", "changed since it was committed"):
        client.read(table=table)
    assert "_files/a" in client.action("verify", table=table)["problems"][0]


def test_a_row_group_that_expands_without_bound_is_refused(write, commit, refused):
    text = pa.DictionaryArray.from_arrays(pa.array([0] * ROWS), ["x" * (4 << 20)])
    with refused("INVALID_ARGUMENT", "write smaller ones"):
        commit(
            write(
                "a", pa.table({"_row_id": range(ROWS), "big": text}), row_group_size=ROWS, store_schema=False
            )
        )


def test_repeated_text_comes_in_ordinary_batches(client, table, write, commit):
    commit(write("a", pa.table({"_row_id": range(ROWS), "prompt": ["x" * 50_000] * ROWS})))
    assert max(batch.nbytes for batch in client.read(table=table).to_batches()) < 3 << 20


def test_an_id_belongs_to_its_files_in_any_order(write, commit, refused):
    a, b, c = (write(str(k), pa.table({"k": [k]})) for k in (-1, -2, -3))
    request = {"mode": "append", "read_version": None, "id": "job"}
    assert commit(a, b, **request) == commit(b, a, **request)
    with refused("INVALID_ARGUMENT", "a different request"):
        commit(a, c, **request)
