"""A compaction or the build of an index as tasks, which an engine spreads over servers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from grebe._channel import Channel, Request, new_id
from grebe._reads import Names, check_options, names
from grebe._search import IndexOptions
from grebe._table import Table

Report = dict[str, Any]
Spread = Callable[[Sequence["Task"]], Iterable[Report]]

# Every search visits every segment, and each task makes at least one.
_ROWS_FOR_A_TASK = 500_000


@dataclass(frozen=True)
class Task:
    channel: Channel
    action: str
    request: Request

    def run(self) -> Report:
        """Do the task, unless another attempt has."""
        return self.channel.mutate(self.action, self.request)


def compact(table: Table, columns: Names | None, full: bool, most: int, spread: Spread) -> Report:
    request = {"table": table.name, "columns": names(columns), "full": full}
    shares = table._channel.action("compact", {**request, "split": most}).get("tasks", [])
    reports = _spread(table, "compact", request, shares, spread)
    return _total(reports, table.compact(columns, full=full))


def create_index(
    table: Table, column: str, type: str | None, options: IndexOptions, most: int | None, spread: Spread
) -> Report:
    check_options(options, IndexOptions)
    if most is None:
        most = len(table) // _ROWS_FOR_A_TASK + 1
    plan = table._channel.mutate(
        "index", {"table": table.name, "column": column, "type": type, **options, "split": most}
    )
    request = {"table": table.name, "column": column, "type": plan["type"]}
    reports = _spread(table, "index", {**request, "full": options.get("full")}, plan["tasks"], spread)
    return _total(reports, table._channel.mutate("index", request))


def _spread(table: Table, action: str, request: Request, shares: list[Any], spread: Spread) -> list[Report]:
    if not shares:
        return []
    # A plan's endpoints are how a server names its peers.
    parts = table.scanner([]).partitions(len(shares))
    tasks = [
        Task(parts[i % len(parts)]._channel, action, {**request, "task": share, "id": new_id()})
        for i, share in enumerate(shares)
    ]
    return list(spread(tasks))


def _total(reports: list[Report], last: Report) -> Report:
    """Add the tasks' counts to those of the last step, which finished what spans them."""
    counts = [name for name, value in last.items() if isinstance(value, int) and name != "version"]
    totals = {name: sum(report[name] for report in [*reports, last]) for name in counts}
    return {**last, **totals, "tasks": len(reports)}
