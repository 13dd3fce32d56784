"""The timing method.

After a warm-up, contenders take turns in rounds, in a new order each round, and the median run
counts. All get the same trials, and no trial comes twice. A turn is several runs where one is short,
so that nobody finds its rows left in the CPU's cache by the turn before. A peer enters with several
settings: those clearly behind drop out, and its fastest is reported. The answers of every run must
agree, and at the end the winners run once more, untimed, to compare every byte.
"""

import random
import secrets
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from bench import consume

# A setting drops out when its best run is this much slower than the median of its family's leader.
# One round can be bad luck, so it takes more then.
BEHIND, BEHIND_AT_FIRST = 1.2, 2
WARM_UP_SECONDS = 2


@dataclass(frozen=True)
class Trial:
    seed: int = field(default_factory=lambda: secrets.randbits(63))
    timed: bool = False
    check: bool = False

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass
class Run:
    seconds: float
    answer: object = None
    written: int = 0
    conflicts: int = 0
    slowest: float = 0  # The seconds of the slowest commit.


@dataclass(eq=False)
class Contender:
    """One of a family's settings. Those with the same subject must give the same answers."""

    family: str
    setting: str
    run: Callable[[Trial], Run]
    subject: str = ""
    runs: list[Run] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.family} ({self.setting})" if self.setting else self.family

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.runs)


def timed(work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Run:
    start = time.perf_counter()
    work(*args, **kwargs)
    return Run(time.perf_counter() - start)


def timed_read(trial: Trial, read: Callable[[], Iterable[pa.RecordBatch]]) -> Run:
    start = time.perf_counter()
    answer = consume.fingerprint(read()) if trial.check else consume.touch(read())
    return Run(time.perf_counter() - start, answer)


def race(contenders: list[Contender], rounds: int, turn: int = 1) -> list[Contender]:
    """Return the fastest of each family, for each subject."""
    for contender in contenders:
        warm_up(contender, turn)
    for number in range(rounds):
        trials = [Trial(timed=True) for _ in range(turn)]
        for contender in random.sample(contenders, len(contenders)):
            contender.runs += map(contender.run, trials)
        for i in range(1, turn + 1):
            agree({contender: contender.runs[-i] for contender in contenders})
        behind = BEHIND if number else BEHIND_AT_FIRST
        contenders = [c for c in contenders if best_run(c) <= behind * leader(c, contenders).seconds]
    winners = [c for c in contenders if c is leader(c, contenders)]
    check = Trial(check=True)
    agree({winner: winner.run(check) for winner in winners})
    return winners


def warm_up(contender: Contender, turn: int) -> None:
    """Run once, or if runs are short, often enough for random takes to fill the caches."""
    deadline = time.monotonic() + WARM_UP_SECONDS
    for _ in range(5 * turn - 4):
        contender.run(Trial())
        if time.monotonic() > deadline:
            break


def best_run(contender: Contender) -> float:
    return min(run.seconds for run in contender.runs)


def leader(of: Contender, among: list[Contender]) -> Contender:
    rivals = (c for c in among if (c.family, c.subject) == (of.family, of.subject))
    return min(rivals, key=lambda c: c.seconds)


def agree(runs: dict[Contender, Run]) -> None:
    first: dict[str, Contender] = {}
    for contender, run in runs.items():
        if run.answer is not None:
            other = first.setdefault(contender.subject, contender)
            require_equal(**{other.name: runs[other].answer, contender.name: run.answer})


def require_equal(**answers: object) -> None:
    first, *others = answers.values()
    if any(other != first for other in others):
        raise RuntimeError(f"the results differ: {answers}")
