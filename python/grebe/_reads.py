"""The half of Table that changes nothing."""

import datetime
from collections.abc import Iterator, Sequence, Sized
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

import pyarrow as pa
from numpy.typing import NDArray

from grebe import _search, _shared, _view
from grebe._channel import Channel
from grebe._loader import Loader, LoaderOptions
from grebe._scanner import Scanner
from grebe._stream import ROW_ID, Stream, version_of
from grebe.errors import InvalidError

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Version = int | str
"""A version's number, or a tag."""
Names = str | Sequence[str]
Missing = Literal["error", "skip"]


class ScanOptions(TypedDict, total=False):
    filter: str | None
    """A SQL WHERE expression. `grebe.where` puts values into one."""
    limit: int | None
    with_row_id: bool
    ranges: Sequence[tuple[int, int]] | None
    """Half-open ranges of row IDs."""
    pending: str | None
    """Only rows where this column is unwritten or stale, or was not made by `producer`."""
    producer: str | None
    since: Version | None
    """Only rows that changed after this version."""


def names(columns: Names | None) -> list[str] | None:
    return None if columns is None else [columns] if isinstance(columns, str) else list(columns)


def check_options(given: Any, known: Any) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"unknown option {min(unknown)!r}: there are {', '.join(known.__annotations__)}")


class Reads:
    def __init__(
        self, channel: Channel, name: str, pinned: int | None = None, following: str | None = None
    ) -> None:
        self._channel, self._pinned, self._following = channel, pinned, following
        self.name = name

    def __repr__(self) -> str:
        return f"<grebe.Table {self.name}{'' if self._pinned is None else f' at version {self._pinned}'}>"

    def _repr_html_(self) -> str:
        pinned = self.checkout()
        return _view.render(pinned.describe(), pinned.head(_view.ROWS))

    def __len__(self) -> int:
        return self.count_rows()

    def __bool__(self) -> bool:
        return True

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scanner().__arrow_c_stream__(requested_schema)

    def _request(self, **fields: Any) -> dict[str, Any]:
        return {"table": self.name, "version": self._pinned or self._following, **fields}

    @property
    def schema(self) -> pa.Schema:
        return self._channel.schema(self._request())

    @property
    def version(self) -> int:
        """The pinned version, or else the latest."""
        return self._pinned or version_of(self.schema)

    def checkout(self, version: Version | None = None, *, as_of: datetime.datetime | None = None) -> Self:
        """Return the table pinned to a version, tag or time; by default to its present version."""
        if version is None and as_of is None:
            version = self._pinned or self._following
        # A time with no zone is local, as everywhere in Python.
        request = self._request(version=version, as_of=as_of and as_of.astimezone(), columns=[])
        return type(self)(self._channel, self.name, version_of(self._channel.schema(request)))

    def follow(self, tag: str) -> "Reads":
        """Return a view for serving, each of whose reads is of the version that a tag names at the time."""
        return Reads(self._channel, self.name, following=tag)

    def scanner(self, columns: Names | None = None, **options: Unpack[ScanOptions]) -> Scanner:
        """Describe a scan, which returns rows in row-ID order."""
        check_options(options, ScanOptions)
        request = self._request(columns=names(columns), **options)
        if isinstance(since := options.get("since"), str):
            request["since"] = self.checkout(since).version  # A tag could move before a resume.
        if not isinstance(options.get("filter"), str | None):
            raise InvalidError('a filter is SQL text, such as "score > 0.5"')
        if (ranges := options.get("ranges")) is not None:
            request["ranges"] = list(ranges)
        producer = request.pop("producer", None)
        if (pending := options.get("pending")) is not None:
            request["pending"] = {"column": pending, "producer": producer}
        elif producer is not None:
            raise InvalidError("producer says which rows are pending, so give pending too")
        if request.pop("with_row_id", False):
            chosen = self._channel.schema(request).names if columns is None else request["columns"]
            request["columns"] = chosen if ROW_ID in chosen else [ROW_ID, *chosen]
        return Scanner(self._channel, request)

    def to_table(self, columns: Names | None = None, **options: Unpack[ScanOptions]) -> pa.Table:
        return self.scanner(columns, **options).to_table()

    to_arrow = to_table

    def to_batches(
        self, columns: Names | None = None, *, batch_size: int | None = None, **options: Unpack[ScanOptions]
    ) -> Iterator[pa.RecordBatch]:
        return self.scanner(columns, **options).to_batches(batch_size)

    def to_pandas(self, columns: Names | None = None, **options: Unpack[ScanOptions]) -> "pd.DataFrame":
        return self.scanner(columns, **options).to_pandas()

    def to_polars(self, columns: Names | None = None, **options: Unpack[ScanOptions]) -> "pl.DataFrame":
        return self.scanner(columns, **options).to_polars()

    def scan_polars(self, *, with_row_id: bool = False) -> "pl.LazyFrame":
        """Return this version as a lazy frame, which reads only the columns and rows that it needs."""
        from grebe._polars import scan

        return scan(self.checkout().scanner(with_row_id=with_row_id))

    def to_numpy(self, column: str, **options: Unpack[ScanOptions]) -> NDArray[Any]:
        """Return one column as an array, and vectors as a matrix."""
        return self.scanner([column], **options).to_numpy()[column]

    def head(self, rows: int = 10, columns: Names | None = None) -> pa.Table:
        return self.to_table(columns, limit=rows)

    def count_rows(self, filter: str | None = None) -> int:
        return self.scanner(filter=filter).count_rows()

    def take(self, rows: Any, columns: Names | None = None, *, missing: Missing | None = None) -> pa.Table:
        """Return rows by row ID, in the order asked. IDs are not positions once rows are deleted."""
        return self._take("rows", rows, columns, missing)

    def take_keys(
        self, keys: Any, columns: Names | None = None, *, missing: Missing | None = None
    ) -> pa.Table:
        """Return rows by primary key, in the order asked. A composite key is a tuple or a dict."""
        return self._take("keys", keys, columns, missing)

    def _take(self, by: str, values: Any, columns: Names | None, missing: Missing | None) -> pa.Table:
        if values is None:  # The server would read it as a scan.
            raise InvalidError(f"{by} must be a list")
        request = self._request(columns=names(columns), missing=missing)
        request[by] = values
        return _shared.take(self._channel, request, len(values) if isinstance(values, Sized) else 0)

    def search(
        self,
        query: Any,
        column: str | None = None,
        *,
        k: int = 10,
        columns: Names | None = None,
        filter: str | None = None,
        batch: bool = False,
        fusion: Literal["rrf", "weights"] | None = None,
        depth: int | None = None,
        **options: Any,
    ) -> pa.Table:
        """Return the best k rows that pass the filter, best first, with `_distance` or `_score`.

        Args:
            query: A vector, a text, or a sparse vector as a dict, with its `column` and options. The column
                can be left out, for one more round trip, if only one suits. Or a `grebe.Vector`, `Sparse`
                or `Text`, or a list of those to fuse.
            batch: Each query is a list of queries, and `_query` numbers the rows.
        """
        if (by := _search.rankings(query)) is None:
            kind = _search.kind_of(query, batch)
            by = [kind(column or _search.only_column(self.schema, kind), query, **options)]
        elif column is not None or options:
            raise InvalidError("give the column and the options to each grebe.Vector, Sparse or Text")
        search = _search.request(by, batch, k=k, fusion=fusion, depth=depth)
        return Stream(
            self._channel, self._request(columns=names(columns), filter=filter, search=search)
        ).read_all()

    def changes(self, since: Version, columns: Names = ()) -> pa.Table:
        """Return `_row_id`, `_change` and `_columns` of the rows that changed, and any other columns."""
        return self.to_table([ROW_ID, "_change", "_columns", *(names(columns) or ())], since=since)

    def loader(
        self, batch_size: int, columns: Names | None = None, **options: Unpack[LoaderOptions]
    ) -> Loader:
        """Return shuffled batches of this version, for training. `grebe.torch` gives tensors."""
        check_options(options, LoaderOptions)
        request = self._request(version=self.version, columns=names(columns))
        return Loader(self._channel, request, batch_size, options)

    def describe(self) -> dict[str, Any]:
        """Return the version's size, key, groups and tags, and each column's coverage by producer."""
        return self._channel.action("describe", self._request())

    def indexes(self) -> list[dict[str, Any]]:
        """Return each index's column, type and settings, and how many rows it has and lacks."""
        return list(self.describe()["indexes"])

    def tags(self) -> dict[str, int]:
        return dict(self.describe()["tags"])

    def versions(self, limit: int | None = None, *, before: int | None = None) -> list[dict[str, Any]]:
        """Return the edits of the newest `limit` versions, oldest first."""
        request = {"table": self.name, "limit": limit, "before": before}
        return list(self._channel.action("versions", request)["versions"])

    def uploads(self) -> list[dict[str, Any]]:
        """Return the uploads that are staged and not committed."""
        return list(self._channel.action("uploads", {"table": self.name})["uploads"])

    def verify(self) -> dict[str, Any]:
        """Check every reference and checksum. The result lists the `problems`."""
        return self._channel.action("verify", {"table": self.name})
