"""What DuckDB 2.0 can be told about a Dataset. These hooks are private, so no other release gets them."""

import pyarrow.dataset
from duckdb._sources.nodes import Node, Untranslatable
from duckdb._sources.pyarrow import PyArrowDatasetSource
from duckdb._sources.to_arrow import to_arrow


class Hooked(PyArrowDatasetSource, pyarrow.dataset.Dataset):  # type: ignore[misc]
    """It is a Dataset only so that `from_arrow` takes it."""

    def __init__(self, dataset: pyarrow.dataset.Dataset, rows: int) -> None:
        super().__init__(dataset)
        self._rows = rows

    def rows(self) -> int:
        """Return an estimate, by which DuckDB orders joins."""
        return self._rows

    def accepts(self, predicate: Node) -> bool:
        """Take `score > 0.9` too, which DuckDB withholds because Parquet's statistics leave out NaN."""
        try:
            to_arrow(predicate, self.declared_schema())
        except Untranslatable:
            return False
        return True
