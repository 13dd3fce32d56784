"""Query and change a table in SQL, through the ADBC Flight SQL driver.

Run it with a server's address, such as grpc://127.0.0.1:8815. It makes the table `sql_clips`.
"""

import sys

import pyarrow as pa
from adbc_driver_flightsql import dbapi


def main(address: str) -> None:
    clips = pa.table({"id": [1, 2, 3, 4], "site": ["a", "b", "a", "b"], "duration": [4.0, 12.5, 31.0, 8.0]})
    with dbapi.connect(address, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("sql_clips", clips, mode="replace")
        cursor.execute("SELECT count(*) FROM sql_clips")
        loaded = int(cursor.fetch_arrow_table().schema.metadata[b"grebe.version"])

        # A backfill: it writes one file, with this column alone.
        cursor.execute("UPDATE sql_clips SET is_long = duration > 10")
        cursor.execute("DELETE FROM sql_clips WHERE duration < ?", [5])

        cursor.execute("SELECT site, count(*) FILTER (is_long) FROM sql_clips GROUP BY 1 ORDER BY 1")
        print("long clips by site:", cursor.fetchall())
        cursor.execute(f'SELECT id FROM "sql_clips@{loaded}" ANTI JOIN sql_clips USING (id)')
        print("deleted since the load:", cursor.fetchall())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "grpc://127.0.0.1:8815")
