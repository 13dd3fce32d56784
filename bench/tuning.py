"""Equal recall: each way of searching gets the cheapest setting that reaches it, on queries of its own."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench import disk
from bench.corpus import JUDGING, TIMING, TUNING, Corpus, where
from bench.race import Contender, Run, Trial
from bench.workspace import Workspace

RECALL = 0.95
# Tuning aims a little higher, so that chance seldom leaves a setting short on other queries.
AIM = 0.96
# Each step of a ladder is about 1.4 times the work of the last.
STEPS = sorted({round(2 ** (n / 2)) for n in range(25)})

Found = tuple[float, list[list[int]]]
"""The seconds that some queries took, and the row IDs that each found."""
Find = Callable[[Sequence[int], str | None], Found]
"""Runs queries, given by number, under a filter."""


@dataclass
class Searcher:
    family: str
    setting: str
    find: Find
    hybrid: Find | None = None
    """The same search, fused with one for the query's words."""
    options: dict[str, Any] = field(default_factory=dict)

    def contender(self, share: float = 1, fresh: bool = False, queries: int = 1) -> Contender:
        """Time random queries, under the usual filter of a share or under a fresh one each time."""

        def run(trial: Trial) -> Run:
            rng = trial.rng()
            numbers = rng.choice(TIMING, queries, replace=False).tolist()
            seconds, found = self.find(numbers, where(share, rng if fresh else None))
            return Run(seconds / queries, [len(rows) for rows in found])

        return Contender(self.family, self.setting, run)

    def recall(self, corpus: Corpus, share: float, numbers: range = JUDGING) -> float:
        return corpus.recall(share, numbers, self.find(numbers, where(share))[1])


Ladder = Iterable[Searcher]
"""Settings of one index, from cheap to dear."""


def one_by_one(search: Callable[[int, str | None], Sequence[int]]) -> Find:
    def find(numbers: Sequence[int], filter: str | None) -> Found:
        start = time.perf_counter()
        found = [search(number, filter) for number in numbers]
        return time.perf_counter() - start, [list(rows) for rows in found]

    return find


def tune(space: Workspace, corpus: Corpus, share: float, ladders: Iterable[Ladder]) -> list[Searcher]:
    """Return each family's few fastest, of the first setting with the recall on each ladder."""
    best: dict[str, float] = {}
    passed: list[tuple[float, Searcher]] = []
    glance, behind, most = TUNING[:20], 2, 4
    for ladder in ladders:
        recalls: list[float] = []
        for searcher in ladder:
            first = min(searcher.find(glance[:1], where(share))[0] for _ in range(2))
            if first > 4 * best.get(searcher.family, first):
                break
            recall = searcher.recall(corpus, share, glance)  # This also warms its caches.
            seconds = min(searcher.find(glance[:5], where(share))[0] for _ in range(2)) / 5
            recalls.append(recall)
            stuck = len(recalls) > 6 and recall <= recalls[-7]
            if stuck or seconds > behind * best.get(searcher.family, seconds):
                break
            if recall >= AIM - 0.05 and (recall := searcher.recall(corpus, share, TUNING)) >= AIM:
                space.log(
                    f"{seconds * 1e3:10.3f} ms, recall {recall:.3f}  {searcher.family} ({searcher.setting})"
                )
                best[searcher.family] = min(seconds, best.get(searcher.family, seconds))
                passed.append((seconds, searcher))
                break
    ranked = [searcher for _, searcher in sorted(passed, key=lambda pair: pair[0])]
    return [s for family in best for s in [s for s in ranked if s.family == family][:most]]


def indexed(space: Workspace, name: str, base: Path, build: Callable[[Path], object]) -> Path:
    """Return a data set that is a copy of base with an index. Beside it is kept how long that took."""

    def make(path: Path) -> None:
        disk.link(base, path)
        start = time.perf_counter()
        build(path)
        (path / "seconds").write_text(str(time.perf_counter() - start))

    return space.dataset(name, make)


def build_seconds(path: Path) -> float:
    return float((path / "seconds").read_text())
