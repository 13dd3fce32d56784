"""The real ADBC Flight SQL driver, as the SQL tests use it."""

import re
from contextlib import contextmanager

import pytest
from adbc_driver_flightsql import dbapi


class Sql:
    def __init__(self, url, autocommit=True, **options):
        self.connection = dbapi.connect(url, db_kwargs=options, autocommit=autocommit)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()

    def table(self, text, *parameters):
        with self.connection.cursor() as cursor:
            cursor.execute(text, parameters or None)
            return cursor.fetch_arrow_table()

    def __call__(self, text, *parameters):
        """Return a query's rows, as tuples."""
        return list(
            zip(*(column.to_pylist() for column in self.table(text, *parameters).columns), strict=True)
        )

    def run(self, text, rows=None):
        """Return the number of rows that a statement changes."""
        with self.connection.cursor() as cursor:
            if rows is None:
                cursor.execute(text)
            else:
                cursor.executemany(text, rows)
            return cursor.rowcount

    def load(self, name, rows, mode="create"):
        with self.connection.cursor() as cursor:
            return cursor.adbc_ingest(name, rows, mode)

    def is_direct(self, text, *parameters):
        return self(f"EXPLAIN {text}", *parameters)[0][0] == "direct_scan"


@contextmanager
def fails(text):
    with pytest.raises((dbapi.Error, OSError), match=re.escape(text)):
        yield
