"""Backfill one column with Ray tasks, and another through Ray Data. Needs `pip install 'ray[data]'`."""

import tempfile
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from ray.data.expressions import col

import grebe
import grebe.ray


def count_letters(batch: pa.RecordBatch) -> pa.Array:
    return pc.utf8_length(batch["caption"])


def score(batch: Any) -> dict[str, Any]:
    return {"_row_id": batch["_row_id"], "score": 1 / batch["letters"]}


def main() -> None:
    # On several hosts, connect to a bucket or a shared server.
    with tempfile.TemporaryDirectory() as store, grebe.connect(store) as db:
        clips = db.create_table("clips", {"caption": [f"clip {i}" for i in range(10_000)]})

        done = clips.backfill("letters", count_letters, inputs=["caption"], producer="length", ray=True)
        print(f"counted the letters of {done.rows} captions")

        rows = grebe.ray.read(clips, ["_row_id", "letters"], partitions=4).filter(expr=col("letters") > 8)
        commit = grebe.ray.write(rows.map_batches(score), clips, "backfill", inputs=["letters"])
        print(f"scored {commit.rows} long ones in version {commit.version}")


if __name__ == "__main__":
    main()
