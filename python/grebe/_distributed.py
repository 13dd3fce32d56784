"""A write whose tasks each stage uploads, and whose driver commits those of the attempts that won."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from grebe import _write
from grebe._channel import new_id
from grebe._table import Table
from grebe._write import Commit, Mode, ReadVersion, WriteOptions
from grebe.errors import InvalidError


class DistributedWrite:
    def __init__(
        self,
        table: Table,
        mode: Mode,
        read_version: ReadVersion | None,
        replace_schema: bool,
        options: WriteOptions,
    ) -> None:
        if mode not in ("append", "upsert", "backfill", "overwrite"):
            raise InvalidError(f"mode is {mode!r}, but must be append, upsert, backfill or overwrite")
        if options.get("on_conflict") not in (None, "fail", "keep_newer", "overwrite"):
            raise InvalidError("on_conflict must be fail, keep_newer or overwrite")
        self.table = table
        fields: dict[str, Any] = {"read_version": read_version, "replace_schema": replace_schema}
        self._request = table._put_request(mode, options, **fields)
        # Chosen once on the driver, so that an engine may repeat the commit.
        self._request["id"] = options.get("id") or new_id()

    def stage(self, tables: Iterable[pa.Table]) -> list[str]:
        return _write.stage(self.table._channel, self._request, (table for table in tables if len(table)))

    def commit(self, winners: Iterable[Sequence[str]], schema: pa.Schema | None) -> Commit:
        uploads = list(itertools.chain.from_iterable(winners))
        if not uploads:
            # With no rows, an overwrite still empties the table, and an append still creates it.
            creates = schema is not None and self._request["mode"] == "append" and not self.table._uuid()
            if self._request["mode"] != "overwrite" and not creates:
                return Commit(self.table.version, 0)
            empty = (self.table.schema if schema is None else schema).empty_table()
            uploads = _write.stage(self.table._channel, self._request, [empty])
        return _write.commit(self.table._channel, self._request, uploads)
