"""A progress bar that appears only once work has taken a while."""

import sys
import time
from collections.abc import Callable
from typing import Self

DELAY = 2.0
_INTERVAL = 0.2
_WIDTH = 24


def _watched() -> bool:
    return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())


class Progress:
    """Counts rows. `total` is called only if the bar appears, and may answer None."""

    def __init__(self, label: str, total: Callable[[], int | None], enabled: bool | None) -> None:
        self._label, self._count, self._enabled = label, total, enabled
        self._start = time.monotonic()
        self._due = self._start + DELAY
        self._total: int | None = None
        self._done = 0
        self._shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._draw("\n")

    def reach(self, rows: int) -> None:
        self.advance(rows - self._done)

    def advance(self, rows: int) -> None:
        self._done += rows
        if self._enabled is False or time.monotonic() < self._due:
            return
        if not self._shown:
            self._enabled = self._shown = self._enabled or _watched()
            self._total = self._count() if self._shown else None
        if self._shown:
            self._draw("")

    def _draw(self, end: str) -> None:
        now = time.monotonic()
        self._due = now + _INTERVAL
        rate = self._done / max(now - self._start, 1e-9)
        line = f"{self._done:,} rows, {rate:,.0f}/s"
        if self._total:
            done = min(self._done, self._total)
            bar = ("#" * (_WIDTH * done // self._total)).ljust(_WIDTH, "-")
            left = round((self._total - done) / rate) if rate else 0
            line = f"[{bar}] {done:,}/{self._total:,} rows, {rate:,.0f}/s, {left // 60}:{left % 60:02} left"
        print(f"\r{self._label} {line}   ", end=end, file=sys.stderr, flush=True)
