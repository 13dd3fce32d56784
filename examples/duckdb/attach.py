"""Query Grebe's tables from your own DuckDB, and backfill a column that DuckDB computed.

Run it with `python examples/duckdb/attach.py`, after `pip install '.[duckdb]'`.
"""

import tempfile

import duckdb
import numpy as np

import grebe


def main(db: grebe.Connection) -> None:
    ids = np.arange(10_000)
    vectors = np.random.default_rng(0).random((len(ids), 64)).astype(np.float16)
    clips = db.create_table("clips", {"id": ids, "site": ids % 3, "duration": ids % 20, "embedding": vectors})
    clips.tag("raw")

    con = duckdb.connect()
    con.execute(
        "CREATE TABLE sites AS FROM (VALUES (0, 'news'), (1, 'sport'), (2, 'music')) AS s(site, name)"
    )
    grebe.attach(con, db)
    # The server applies the filter, and reads no embedding.
    con.sql("""
        SELECT name, count(*) AS long_clips FROM grebe.clips JOIN sites USING (site)
        WHERE duration > 10 GROUP BY name ORDER BY name
    """).show()

    # Read and write through one pinned table, so that a change made in between is noticed.
    pinned = clips.checkout()
    grebe.attach(con, pinned, name="work", with_row_id=True)
    computed = con.sql("SELECT _row_id, duration > 10 AS is_long FROM work.clips")
    commit = pinned.update(computed, producer="over-10-seconds", inputs=["duration"])
    print(f"version {commit.version} adds is_long to {commit.rows} rows")

    clips.delete("NOT is_long")
    grebe.attach(con, db, ["clips", "clips@raw"])  # Attaching again shows the new column.
    for source in ("grebe.clips WHERE is_long", 'grebe."clips@raw"'):
        print(f"{source}: {con.sql(f'SELECT count(*) FROM {source}').fetchall()[0][0]} rows")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store, grebe.connect(store) as db:
        main(db)
