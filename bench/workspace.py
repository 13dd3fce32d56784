"""Where a case works: data sets that are kept, and scratch tables and processes that are not."""

import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench import ROOT, disk
from bench.race import Contender, race


@dataclass(frozen=True)
class Options:
    rows: int
    dim: int
    rounds: int | None
    profile: bool
    verbose: bool
    every_index: bool

    @property
    def store(self) -> Path:
        """Every data set is a directory here, and so Grebe's are tables of one store."""
        return ROOT / ".bench" / f"{self.rows}x{self.dim}"

    def discard(self, pattern: str) -> None:
        """Remove data sets, and the scratch tables of runs that were killed."""
        self.store.mkdir(parents=True, exist_ok=True)
        for path in self.store.iterdir():
            if path.name.startswith("scratch-"):
                unwanted = not Path("/proc", path.name.split("-")[1]).exists()
            else:
                unwanted = bool(pattern) and path.match(pattern)
            if unwanted:
                shutil.rmtree(path)


class Workspace(ExitStack):
    """Whatever is entered into it ends with the case."""

    def __init__(self, options: Options, case: str) -> None:
        super().__init__()
        self.options, self.case = options, case
        self.rows, self.dim, self.store = options.rows, options.dim, options.store

    def part(self) -> "Workspace":
        """Return a workspace for what should end sooner."""
        return Workspace(self.options, self.case)

    def log(self, message: str) -> None:
        if self.options.verbose:
            print(message, file=sys.stderr)

    def dataset(self, name: str, build: Callable[[Path], object]) -> Path:
        """Return a data set, built if need be, with its files in the page cache."""
        path = self.store / name
        if not path.exists():
            print(f"building {name}", file=sys.stderr)
            with self.scratch() as draft:
                build(draft)
                draft.rename(path)
            os.sync()  # Writeback would otherwise run into the timing.
        disk.warm(path)
        return path

    @contextmanager
    def scratch(self, copy_of: Path | None = None) -> Iterator[Path]:
        """Lend a path for a table. Its name is new, so no cache takes it for an earlier one."""
        path = self.store / f"scratch-{os.getpid()}-{uuid.uuid4().hex[:8]}"
        try:
            if copy_of:
                disk.link(copy_of, path)
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def race(self, contenders: list[Contender], rounds: int, turn: int = 1) -> list[Contender]:
        winners = race(contenders, self.options.rounds or rounds, turn)
        for c in contenders:
            mark = "*" if c in winners else " "
            self.log(f"{mark}{c.seconds * 1e3:10.3f} ms {len(c.runs):4} runs  {c.name} {c.subject}")
        return winners
