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


def create(path: Path, data: pa.Table | pa.RecordBatchReader, version: str, **options: Any) -> Any:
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
        return ["file"]
    return ["file", "file+uring"]


def scan_options(query: Query) -> list[dict[str, Any]]:
    if query.take:
        return [{}]
    if "embedding" in query.columns:
        return [{"batch_size": 512}, {"batch_size": 1024}, {"batch_size": 2048}, {"batch_size": 8192}]
    options: list[dict[str, Any]] = [{"batch_size": n} for n in (1 << 14, 1 << 16, 1 << 18)]
    if not query.above:
        return options
    unindexed = [o | {"use_scalar_index": False, "late_materialization": False} for o in options]
    return [*unindexed, {"batch_size": 1 << 16, "use_scalar_index": False}, {"batch_size": 1 << 16}]


def settings(paths: dict[str, Path], query: Query) -> Iterable[tuple[str, str, dict[str, Any]]]:
    """Yield the name, URI and scanner options of each way to run a query."""
    for version, path in paths.items():
        every = scan_options(query)
        for scheme, options in product(schemes(path), every):
            # Format 2.2 takes seconds to scan vectors, whatever the options, so it gets one try.
            slow = version == "2.2" and not query.take and "embedding" in query.columns
            if not slow or (scheme == "file" and options is every[1]):
                name = ", ".join([version, scheme, *(f"{key}={value}" for key, value in options.items())])
                yield name, f"{scheme}://{path}", options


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
