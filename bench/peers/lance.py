"""Lance.

Format 2.0 scans vectors several times faster than the default, 2.2, which has the smaller text. The
file+uring reader takes several times faster than the default one, but scans more slowly. `_take_rows`
serves as the take: unlike `take` it means the same after deletes, and it is no slower.
"""

from collections.abc import Iterable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa

from bench import clips
from bench.query import Query
from bench.race import Contender, Run, Trial, timed_read
from bench.workspace import Workspace

LANCE = "Lance"
FORMATS = ["2.0", "2.2"]
SCHEMES = ["file", "file+uring"]


def create(path: Path | str, data: pa.Table | pa.RecordBatchReader, version: str, **options: Any) -> Any:
    """Write one fragment, so that a row's address is its position."""
    return lance.write_dataset(
        data, path, data_storage_version=version, **{"max_rows_per_file": 1 << 31} | options
    )


def dataset(space: Workspace, version: str) -> Path:
    def build(path: Path) -> None:
        table = create(path, clips.table(space.rows, space.dim), version)
        for column in [clips.KEY, "score"]:
            table.create_scalar_index(column, "BTREE")

    return space.dataset(f"lance-{version}", build)


def datasets(space: Workspace) -> dict[str, Path]:
    return {version: dataset(space, version) for version in FORMATS}


@cache
def schemes(path: Path) -> list[str]:
    """Return the local readers that work here. Containers often forbid io_uring."""
    try:
        lance.dataset(f"file+uring://{path}").take([0])
    except (OSError, ValueError):
        return SCHEMES[:1]
    return SCHEMES


Way = tuple[str, str, dict[str, Any]]  # A format, a scheme, and the scanner's options.

VECTOR_SCANS: list[Way] = [
    ("2.0", "file", {"batch_size": 512}),
    ("2.0", "file", {"batch_size": 1024, "io_buffer_size": 32 << 20}),
    ("2.0", "file", {"batch_size": 4096}),
    ("2.0", "file+uring", {"batch_size": 1024}),
]
SCALAR_SCANS: list[Way] = [
    (version, scheme, {"batch_size": rows, "use_scalar_index": False})
    for version, scheme, rows in product(FORMATS, SCHEMES, [1 << 14, 1 << 16, 1 << 18])
]
FILTERED_SCANS: list[Way] = [
    *SCALAR_SCANS,
    *(
        (version, scheme, options | {"late_materialization": False})
        for version, scheme, options in SCALAR_SCANS
    ),
    ("2.0", "file", {"batch_size": 1 << 16, "use_scalar_index": True}),
]
TAKES: list[Way] = [(version, scheme, {}) for version, scheme in product(FORMATS, SCHEMES)]


def ways(query: Query) -> list[Way]:
    if query.take:
        return TAKES
    if "embedding" in query.columns:
        return VECTOR_SCANS
    return FILTERED_SCANS if query.above else SCALAR_SCANS


def settings(paths: dict[str, Path], query: Query) -> Iterable[tuple[str, str, dict[str, Any]]]:
    """Yield the name, URI and scanner options of each way to run a query."""
    for version, scheme, options in ways(query):
        if version in paths and scheme in schemes(paths[version]):
            name = ", ".join([version, scheme, *(f"{key}={value}" for key, value in options.items())])
            yield name, f"{scheme}://{paths[version]}", options


def read(table: Any, columns: list[str], rows: Any, **options: Any) -> pa.RecordBatchReader:
    if rows is None:
        return table.scanner(columns, **options).to_reader()
    return table._take_rows(pa.array(rows, pa.uint64()), columns).to_reader()


def readers(paths: dict[str, Path], query: Query) -> list[Contender]:
    def run(table: Any, options: dict[str, Any], trial: Trial) -> Run:
        rows = query.rows(trial)
        return timed_read(trial, lambda: read(table, query.columns, rows, filter=query.filter, **options))

    return [
        Contender(LANCE, name, partial(run, lance.dataset(uri), o)) for name, uri, o in settings(paths, query)
    ]


def patch(table: Any, corrections: pa.Table, mode: str = "rewrite_columns", use_index: bool = False) -> None:
    merge = table.merge_insert(clips.KEY).when_matched_update_all()
    merge.write_mode(mode).use_index(use_index).execute(corrections)


def delete(table: Any, keys: pa.Table, use_index: bool = False) -> None:
    merge = table.merge_insert(clips.KEY).when_matched_delete()
    merge.use_index(use_index).execute(keys)
