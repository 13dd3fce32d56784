"""pyarrow on Parquet with 1 MiB row groups, on one thread."""

from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.clips import Ids
from bench.query import Query
from bench.race import Contender, Run, Trial, timed_read


def required(field: pa.Field) -> pa.Field:
    """Spare the reader the definition levels of nulls that cannot occur."""
    if pa.types.is_fixed_size_list(field.type):
        field = field.with_type(pa.list_(required(field.type.value_field), field.type.list_size))
    return field.with_nullable(False)


def write(directory: Path, data: pa.Table) -> None:
    directory.mkdir()
    data = data.cast(pa.schema(map(required, data.schema)))
    group_rows = (1 << 20) * len(data) // data.nbytes
    pq.write_table(data, directory / "defaults", group_rows)
    pq.write_table(data, directory / "plain", group_rows, use_dictionary=False, compression="none")


def take(file: pq.ParquetFile, columns: list[str], rows: Ids) -> Iterable[pa.RecordBatch]:
    """Read only the row groups that are needed, and keep just their rows while each is in the CPU's cache."""
    groups, places = np.divmod(rows, file.metadata.row_group(0).num_rows)
    parts = [
        file.read_row_group(group, columns, use_threads=False).take(places[groups == group])
        for group in np.unique(groups).tolist()
    ]
    asked = np.argsort(np.argsort(groups, kind="stable"))
    return list(pa.concat_tables(parts).take(asked).to_batches())


def scan(file: pq.ParquetFile, columns: list[str]) -> Iterable[pa.RecordBatch]:
    for group in range(file.num_row_groups):
        yield from file.read_row_group(group, columns, use_threads=False).to_batches()


def readers(directory: Path, query: Query) -> list[Contender]:
    def run(file: pq.ParquetFile, trial: Trial) -> Run:
        rows = query.rows(trial)
        return timed_read(
            trial, lambda: scan(file, query.columns) if rows is None else take(file, query.columns, rows)
        )

    contenders = []
    for path, mapped in product(sorted(directory.iterdir()), [True, False]):
        # Pre-buffering would read on other threads.
        file = pq.ParquetFile(path, memory_map=mapped, pre_buffer=False)
        contenders.append(
            Contender("Parquet", f"{path.name}, {'mmap' if mapped else 'read'}", partial(run, file))
        )
    return contenders
