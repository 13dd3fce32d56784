"""A read, in terms that every contender has."""

from dataclasses import dataclass
from typing import Any

from bench.clips import Ids
from bench.race import Trial


@dataclass(frozen=True)
class Query:
    columns: list[str]
    # A take draws this many of the row IDs `among`; 0 is a scan.
    take: int = 0
    among: Ids | int = 0
    # Keeps the rows in which each of these float32 columns is above its value.
    above: dict[str, float] | None = None

    def rows(self, trial: Trial) -> Ids | None:
        """Return distinct IDs in random order."""
        return trial.rng().choice(self.among, self.take, replace=False) if self.take else None

    @property
    def filter(self) -> str | None:
        return " AND ".join(f"{name} > {value}" for name, value in self.above.items()) if self.above else None

    def request(self, trial: Trial) -> dict[str, Any]:
        rows = self.rows(trial)
        return {
            "columns": self.columns,
            "filter": self.filter,
            "rows": None if rows is None else rows.tolist(),
        }
