"""A compaction as tasks, which an engine spreads over servers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from grebe._channel import Channel, Request, new_id
from grebe._reads import Names, names
from grebe._table import Table

Report = dict[str, Any]


@dataclass(frozen=True)
class Task:
    channel: Channel
    request: Request

    def run(self) -> Report:
        """Do the task, unless another attempt has."""
        return self.channel.mutate("compact", self.request)


def run(
    table: Table,
    columns: Names | None,
    full: bool,
    most: int,
    spread: Callable[[Sequence[Task]], Iterable[Report]],
) -> Report:
    """Split a compaction, have `spread` run the tasks, and finish what spans them."""
    request = {"table": table.name, "columns": names(columns), "full": full}
    shares = table._channel.action("compact", {**request, "split": most}).get("tasks", [])
    reports: list[Report] = []
    if shares:
        # A plan's endpoints are how a server names its peers.
        parts = table.scanner([]).partitions(len(shares))
        reports += spread(
            [
                Task(parts[i % len(parts)]._channel, {**request, "task": share, "id": new_id()})
                for i, share in enumerate(shares)
            ]
        )
    last = table.compact(columns, full=full)
    totals = {name: sum(report[name] for report in [*reports, last]) for name in last if name != "version"}
    return {"version": last["version"], "tasks": len(shares), **totals}
