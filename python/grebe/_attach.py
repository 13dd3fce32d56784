"""Tables as views in the user's own DuckDB."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from grebe._connection import Connection, connect
from grebe._reads import Names, names
from grebe._sql import identifier, literal
from grebe._table import Table
from grebe.errors import ExistsError, InvalidError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Source: TypeAlias = Connection | str | os.PathLike[str] | Table | Mapping[str, Table]

# Marks the views that a later call may replace.
_COMMENT = "Attached by grebe.attach"


def attach(
    connection: "DuckDBPyConnection",
    source: Source,
    tables: Names | None = None,
    *,
    name: str = "grebe",
    with_row_id: bool = False,
) -> list[str]:
    """Make tables queryable in DuckDB, as in `SELECT … FROM grebe.clips`, and return their names.

    A transaction, and so a query, sees one version of each: the latest when it first reads that table,
    unless the table is pinned. Call it again to see new tables and columns.

    Args:
        source: A connection or what `connect` takes, a table, or tables by the names to give them.
        tables: Which of a connection's tables, by default all. "clips@7" and "clips@train-v1" are pinned.
        name: The in-memory database that holds the views. It is created if need be.
        with_row_id: Show `_row_id` as the first column.
    """
    from grebe._duckdb import own_cursor, view

    chosen = _choose(source, names(tables))
    with own_cursor(connection) as cursor:
        views = {alias: view(cursor, table, with_row_id) for alias, table in chosen.items()}
        _enter(cursor, name)
        _check_names(cursor, name, list(views))
        cursor.begin()
        for alias, relation in views.items():
            relation.create_view(alias, replace=True)
            cursor.execute(f"COMMENT ON VIEW {identifier(name, 'main', alias)} IS {literal(_COMMENT)}")
        cursor.commit()
    return list(views)


def _choose(source: Source, tables: list[str] | None) -> dict[str, Table]:
    if isinstance(source, str | os.PathLike):
        source = connect(source)
    if isinstance(source, Connection):
        return {name: _open(source, name) for name in (source.table_names() if tables is None else tables)}
    if tables is not None:
        raise InvalidError("tables chooses among a connection's tables, but source is not a connection")
    if isinstance(source, Table):
        return {source.name: source}
    if isinstance(source, Mapping) and all(isinstance(table, Table) for table in source.values()):
        return dict(source)
    raise InvalidError("source must be a connection, an address, a table or a dict of tables")


def _open(db: Connection, name: str) -> Table:
    table, pinned, version = name.partition("@")
    if not pinned or version == "latest":
        return db.table(table)
    return db.open_table(table, int(version) if version.isdecimal() else version)


def _enter(cursor: "DuckDBPyConnection", name: str) -> None:
    databases = cursor.execute(
        "SELECT database_name, path IS NULL AND type = 'duckdb' FROM duckdb_databases()"
    )
    in_memory = {_folded(database): flag for database, flag in databases.fetchall()}.get(_folded(name))
    if in_memory is None:
        cursor.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {identifier(name)} (READ_WRITE)")
    elif not in_memory:
        raise ExistsError(f"DuckDB's {name!r} is stored, and would outlive the views: pass another name")
    cursor.execute(f"USE {identifier(name, 'main')}")


def _folded(name: str) -> bytes:
    """DuckDB ignores the case of ASCII letters only."""
    return name.encode().lower()


def _check_names(cursor: "DuckDBPyConnection", database: str, aliases: list[str]) -> None:
    here = "database_name = current_database() AND schema_name = 'main'"
    others = cursor.execute(
        f"SELECT table_name FROM duckdb_tables() WHERE {here} UNION ALL SELECT view_name FROM duckdb_views() "
        f"WHERE {here} AND NOT internal AND comment IS DISTINCT FROM {literal(_COMMENT)}"
    )
    taken = {_folded(name): f"your own {database}.{name}" for (name,) in others.fetchall()}
    for alias in aliases:
        if other := taken.get(key := _folded(alias)):
            raise ExistsError(f"{alias!r} clashes with {other}: give a dict of tables to choose their names")
        taken[key] = f"{alias!r}, since DuckDB ignores case"
