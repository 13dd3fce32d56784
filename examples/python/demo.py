"""Grow a table of video clips step by step, and see what each step writes.

Run it with `make demo`, or give it the address of a running server.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from client import Client, serve, version_of
from pyarrow import flight

ROWS = 50_000
TABLE = "demo_clips"


def embed(captions: pa.ChunkedArray, dimension: int) -> pa.Array:
    """Stand in for a model: random vectors, one for each caption."""
    values = np.random.default_rng().standard_normal(len(captions) * dimension, dtype=np.float32)
    return pa.FixedSizeListArray.from_arrays(values, dimension)


def show(client: Client, step: str, receipt: dict[str, Any]) -> None:
    entry = client.action("versions", table=TABLE, limit=1, before=receipt["version"] + 1)["versions"][-1]
    total = client.action("describe", table=TABLE, version=receipt["version"])["bytes"]
    print(f"{receipt['version']:>7}  {step:<42}{receipt['rows']:>8,}{entry['bytes']:>14,}{total:>14,}")


def add_clips(client: Client, rng: np.random.Generator) -> None:
    clips = pa.table(
        {
            "clip_id": np.arange(ROWS),
            "uri": [f"s3://clips/{i:08d}.mp4" for i in range(ROWS)],
            "duration": rng.uniform(1, 60, ROWS).astype(np.float32),
        }
    )
    show(client, "append clips", client.append(TABLE, clips, primary_key=["clip_id"]))

    # A backfill sends row IDs and new values, and says which version it read.
    rows = client.read(table=TABLE, columns=["_row_id"])
    scores = rows.append_column("score", pa.array(rng.random(ROWS, dtype=np.float32)))
    show(client, "backfill score", client.backfill(TABLE, scores, version_of(rows.schema)))

    words = rng.choice(["red", "car", "dog", "river", "night", "city", "runs", "slowly"], (ROWS, 6))
    captions = rows.append_column("caption", pa.array([" ".join(row) for row in words]))
    show(client, "backfill caption", client.backfill(TABLE, captions, version_of(rows.schema)))


def embed_pending(client: Client, step: str) -> None:
    """Embed the rows whose embedding is missing or older than their caption."""
    rows = client.read(table=TABLE, columns=["_row_id", "caption"], pending={"column": "embedding"})
    rows = rows.append_column("embedding", embed(rows["caption"], 384))
    receipt = client.backfill(
        TABLE, rows, version_of(rows.schema), producer="small-model", inputs=["caption"]
    )
    show(client, step, receipt)


def embed_in_parallel(client: Client) -> None:
    """Each worker stages its part; one commit publishes them all."""

    def work(endpoint: flight.FlightEndpoint) -> str:
        worker = Client(client.address)
        rows = worker.get(endpoint.ticket)
        rows = rows.append_column("embedding_v2", embed(rows["caption"], 768))
        lineage = {"producer": "large-model", "inputs": ["caption"]}
        return str(worker.backfill(TABLE, rows, version_of(rows.schema), stage=True, **lineage)["upload"])

    plan = client.plan(table=TABLE, columns=["_row_id", "caption"], partitions=4)
    with ThreadPoolExecutor(4) as workers:
        uploads = list(workers.map(work, plan.endpoints))
    show(
        client, "backfill embedding_v2 from 4 workers", client.action("commit", table=TABLE, uploads=uploads)
    )


def add_sparse(client: Client, rng: np.random.Generator) -> None:
    rows = client.read(table=TABLE, columns=["_row_id"])
    offsets = np.concatenate([[0], np.cumsum(rng.integers(4, 20, ROWS))]).astype(np.int32)
    indices = pa.ListArray.from_arrays(offsets, rng.integers(0, 30_000, offsets[-1], dtype=np.uint32))
    values = pa.ListArray.from_arrays(offsets, rng.random(offsets[-1], dtype=np.float32))
    rows = rows.append_column("sparse", pa.StructArray.from_arrays([indices, values], ["indices", "values"]))
    show(client, "backfill sparse", client.backfill(TABLE, rows, version_of(rows.schema)))


def correct_captions(client: Client) -> None:
    rows = client.read(table=TABLE, columns=["clip_id", "caption"], filter="clip_id % 250 = 0")
    fixed = pa.table({"clip_id": rows["clip_id"], "caption": pc.utf8_capitalize(rows["caption"])})
    show(client, "correct 200 captions, by key", client.backfill(TABLE, fixed, version_of(rows.schema)))


def main(client: Client) -> None:
    rng = np.random.default_rng(0)
    print(f"{'version':>7}  {'step':<42}{'rows':>8}{'bytes written':>14}{'table bytes':>14}")
    add_clips(client, rng)
    embed_pending(client, "backfill embedding")
    embed_in_parallel(client)
    add_sparse(client, rng)
    correct_captions(client)
    embed_pending(client, "embed again just the stale rows")

    taken = client.read(table=TABLE, rows=[12345, 7], columns=["clip_id", "caption", "embedding"])
    print("\ntake by row ID:")
    for row in taken.to_pylist():
        print(f"  clip {row['clip_id']}: {row['caption']!r}, {len(row['embedding'])} floats")
    best = client.read(table=TABLE, columns=["clip_id"], filter="score > 0.99 AND caption LIKE '%red car%'")
    print(f"clips of a red car that score over 0.99: {best.num_rows}")
    print("columns of version 1:", client.read(table=TABLE, version=1, limit=0).column_names)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(Client(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as store, serve(Path(store)) as (client, _):
            main(client)
