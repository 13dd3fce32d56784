"""A table, and the ways to change it."""

import datetime
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, Unpack

import pyarrow as pa

from grebe import _backfill, _write
from grebe._backfill import BackfillOptions, BackfillResult, Function
from grebe._convert import Data, to_arrow
from grebe._progress import Progress
from grebe._reads import Names, Reads, Version, check_options, names
from grebe._search import IndexOptions
from grebe._stream import UUID_KEY, VERSION_KEY
from grebe._write import Commit, Mode, OnConflict, ReadVersion, WriteOptions
from grebe.errors import InvalidError, NotFoundError

Types: TypeAlias = Mapping[str, pa.DataType | str] | pa.Schema

# These modes leave alone what they are not sent.
_PARTIAL = ("backfill", "upsert")


class Table(Reads):
    """A table at its latest version, or after `checkout` at one version.

    A pinned table gives its version to `update`, `upsert` and `backfill` as the one that was read.
    """

    def _require_latest(self, operation: str) -> None:
        if self._pinned is not None:
            raise InvalidError(f"cannot {operation} at pinned version {self._pinned}: open the table itself")

    def _put_request(self, mode: Mode, options: WriteOptions, **fields: Any) -> dict[str, Any]:
        check_options(options, WriteOptions)
        request = {"table": self.name, "mode": mode, **options, **fields}
        request.pop("schema", None)
        request["primary_key"] = names(options.get("primary_key"))
        request["inputs"] = names(options.get("inputs"))
        if mode not in ("backfill", "upsert"):
            self._require_latest(mode)
        elif request.get("read_version") is None:
            request["read_version"] = self._pinned
        if mode == "backfill" and request["read_version"] is None:
            raise InvalidError(
                "give read_version: the version that the values were computed from, so that a change made "
                'since is not lost, or "latest" to write regardless'
            )
        return request

    def _read_version(self, data: Data, given: ReadVersion | None) -> ReadVersion | None:
        """Return the version given, or else the older of the pinned one and that which data was read at."""
        if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
            notes = {k: v.decode(errors="replace") for k, v in (data.schema.metadata or {}).items()}
        else:
            notes = {str(key).encode(): value for key, value in getattr(data, "attrs", {}).items()}
        if given is not None or VERSION_KEY not in notes or notes.get(UUID_KEY) != self._uuid():
            return given
        return min(int(notes[VERSION_KEY]), self._pinned or int(notes[VERSION_KEY]))

    def _uuid(self) -> str | None:
        try:
            return str(self._channel.schema(self._request(columns=[])).metadata[UUID_KEY].decode())
        except NotFoundError:
            return None

    def _write(self, mode: Mode, data: Data, options: WriteOptions, **fields: Any) -> Commit:
        request = self._put_request(mode, options, **fields)
        return _write.write(self._channel, request, to_arrow(data, options.get("schema"), mode in _PARTIAL))

    def _mutate(self, action: str, **fields: Any) -> Commit:
        return Commit.of(self._channel.mutate(action, {"table": self.name, **fields}))

    def append(self, data: Data, **options: Unpack[WriteOptions]) -> Commit:
        """Add rows, creating the table if need be."""
        return self._write("append", data, options)

    add = append

    def upsert(
        self, data: Data, *, read_version: ReadVersion | None = None, **options: Unpack[WriteOptions]
    ) -> Commit:
        """Update the rows whose primary keys exist, and add the others."""
        return self._write("upsert", data, options, read_version=self._read_version(data, read_version))

    def overwrite(
        self, data: Data, *, replace_schema: bool = False, **options: Unpack[WriteOptions]
    ) -> Commit:
        """Replace all rows."""
        return self._write("overwrite", data, options, replace_schema=replace_schema)

    def update(
        self, data: Data, *, read_version: ReadVersion | None = None, **options: Unpack[WriteOptions]
    ) -> Commit:
        """Set columns, new or not, of the rows that data names by `_row_id` or primary key.

        An Arrow table or pandas frame that was read from this table brings its own read_version.
        """
        return self._write("backfill", data, options, read_version=self._read_version(data, read_version))

    def backfill(
        self, column: str, fn: Function, *, inputs: Names, producer: str, **options: Unpack[BackfillOptions]
    ) -> BackfillResult:
        """Compute a column where it is pending, and publish the values as one version.

        Args:
            fn: Takes a RecordBatch of the inputs, and returns a value for each row. A class is
                instantiated once in each process, which is the place to load a model.
            producer: Names what fn computes. Under a new name every row is pending; under the same
                one, a call that was interrupted resumes.
        """
        check_options(options, BackfillOptions)
        return _backfill.run(self, column, fn, names(inputs) or [], producer, options)

    def stage(
        self,
        data: Data,
        mode: Mode = "append",
        *,
        read_version: ReadVersion | None = None,
        replace_schema: bool = False,
        **options: Unpack[WriteOptions],
    ) -> list[str]:
        """Send rows that nobody sees yet, and return their uploads, for `commit` in any process."""
        if misplaced := [name for name in _write.COMMIT_FIELDS if name in options]:
            raise InvalidError(f"{misplaced[0]} belongs in commit, not in stage")
        if mode in ("backfill", "upsert"):
            read_version = self._read_version(data, read_version)
        request = self._put_request(mode, options, read_version=read_version, replace_schema=replace_schema)
        rows = to_arrow(data, options.get("schema"), mode in _PARTIAL)
        return _write.stage(self._channel, request, [rows] if isinstance(rows, pa.Table) else rows)

    def commit(
        self,
        uploads: Sequence[str],
        *,
        on_conflict: OnConflict | None = None,
        mix_producers: bool = False,
        id: str | None = None,
    ) -> Commit:
        """Publish uploads of one mode as one version."""
        request = {"table": self.name, "on_conflict": on_conflict, "mix_producers": mix_producers, "id": id}
        return _write.commit(self._channel, request, names(uploads) or [])

    def commit_files(
        self,
        files: str | Sequence[str | os.PathLike[str] | Mapping[str, Any]],
        mode: Mode = "backfill",
        *,
        read_version: ReadVersion | None = None,
        partial: bool = False,
        **options: Unpack[WriteOptions],
    ) -> Commit:
        """Publish Parquet files that workers wrote into the store, without rewriting them.

        Args:
            files: Paths from the table's directory, such as "_files/job/0.parquet". Or dicts with that
                `path`, and the `rows` to expect or the `start_index` and `end_index` of their row IDs.
            partial: Let a backfill leave out rows.
        """
        listed = [
            f if isinstance(f, Mapping) else {"path": os.fspath(f)}
            for f in ([files] if isinstance(files, str) else files)
        ]
        request = self._put_request(mode, options, read_version=read_version, files=listed, partial=partial)
        return Commit.of(self._channel.mutate("commit", request))

    def delete(
        self, filter: str | None = None, *, rows: Any = None, keys: Any = None, id: str | None = None
    ) -> Commit:
        """Delete rows by one of a filter, row IDs and primary keys."""
        self._require_latest("delete")
        return self._mutate("delete", filter=filter, rows=rows, keys=keys, id=id)

    def alter(
        self,
        *,
        drop: Names | None = None,
        rename: Mapping[str, str] | None = None,
        add: Types | None = None,
        widen: Types | None = None,
        id: str | None = None,
    ) -> Commit:
        """Drop, rename, add and widen columns, in that order, touching no data."""
        self._require_latest("alter")
        added = [{"name": name, "type": type} for name, type in _type_names(add).items()]
        return self._mutate(
            "alter", drop=names(drop), rename=rename, add=added, widen=_type_names(widen), id=id
        )

    def add_columns(self, types: Types) -> Commit:
        return self.alter(add=types)

    def drop_columns(self, columns: Names) -> Commit:
        return self.alter(drop=columns)

    def rename_columns(self, old_to_new: Mapping[str, str]) -> Commit:
        return self.alter(rename=old_to_new)

    def tag(
        self, name: str, version: Version | None = None, *, replace: bool = False, id: str | None = None
    ) -> Commit:
        """Name a version, by default this one, which gc then keeps."""
        version = self._pinned if version is None else version
        return self._mutate("tag", name=name, version=version, replace=replace, id=id)

    def promote(
        self,
        tag: str,
        *,
        complete: Names = (),
        indexed: Names = (),
        tolerance: int = 0,
        wait: datetime.timedelta | None = None,
        id: str | None = None,
    ) -> Commit:
        """Move a tag to this version if it is ready to serve, and otherwise raise ConflictError.

        Args:
            complete: Columns that must have no unwritten or stale rows.
            indexed: Columns that must also have an index, and no rows that it lacks.
            tolerance: How many rows may fall short.
            wait: How long to wait for the latest version to be ready.
        """
        ready: dict[str, Any] = {
            "complete": names(complete),
            "indexed": names(indexed),
            "tolerance": tolerance,
        }
        ready["wait_seconds"] = _seconds("wait", wait)
        return self._mutate("tag", name=tag, version=self._pinned, replace=True, id=id, **ready)

    def untag(self, name: str, *, id: str | None = None) -> Commit:
        return self._mutate("tag", name=name, delete=True, id=id)

    def restore(self, version: Version | None = None, *, id: str | None = None) -> Commit:
        """Make an earlier version, by default the pinned one, the latest."""
        return self._mutate("restore", version=self._pinned if version is None else version, id=id)

    def create_index(
        self, column: str, type: str | None = None, **options: Unpack[IndexOptions]
    ) -> dict[str, Any]:
        """Index a column, or bring its index up to date, which the server also does by itself.

        Args:
            type: "ivf" or "hnsw" for dense vectors, "sparse", "text", "bitmap" or "sorted".
                By default it follows from the column's type.
        """
        check_options(options, IndexOptions)
        self._require_latest("index")
        request = {"table": self.name, "column": column, "type": type, **options, "progress": True}
        rows = functools.cache(self.count_rows)
        with Progress(f"indexing {column}", rows, self._channel.progress) as bar:
            return self._channel.mutate("index", request, lambda done: bar.reach(round(done * rows())))

    def drop_index(self, column: str, type: str | None = None, *, id: str | None = None) -> Commit:
        self._require_latest("drop an index")
        return self._mutate("index", column=column, type=type, drop=True, id=id)

    def compact(
        self,
        columns: Names | None = None,
        *,
        group: str | None = None,
        format: str | None = None,
        full: bool = False,
    ) -> dict[str, Any]:
        """Merge files and fold in corrections, or move columns to a group or format."""
        request = {"table": self.name, "columns": names(columns), "group": group, "format": format}
        return self._channel.mutate("compact", {**request, "full": full})

    def gc(
        self,
        retain: datetime.timedelta | None = None,
        *,
        retain_jobs: datetime.timedelta | None = None,
        dry_run: bool = False,
    ) -> dict[str, Any]:
        """Delete versions superseded over `retain` ago, 7 days by default, and unused files."""
        request: dict[str, Any] = {"table": self.name, "dry_run": dry_run}
        for name, period in (("retain", retain), ("retain_jobs", retain_jobs)):
            request[f"{name}_seconds"] = _seconds(name, period)
        return self._channel.mutate("gc", request)


def _seconds(name: str, period: datetime.timedelta | None) -> float | None:
    if not isinstance(period, datetime.timedelta | None):
        raise InvalidError(f"{name} must be a datetime.timedelta, not {period!r}")
    return None if period is None else period.total_seconds()


def _type_names(types: Types | None) -> dict[str, str]:
    pairs = (
        zip(types.names, types.types, strict=True) if isinstance(types, pa.Schema) else (types or {}).items()
    )
    return {name: str(type) for name, type in pairs}
