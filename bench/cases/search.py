"""Search, at equal recall@10, on generated vectors and on real ones."""

import base64
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from client import Client
from lance import dataset as open_lance

from bench import grebe
from bench.bucket import Bucket
from bench.corpus import JUDGING, SHARES, Corpus, K, corpora
from bench.peers import faiss, lance_search
from bench.peers.lance import LANCE
from bench.race import Contender, Run
from bench.report import GREBE, Row, latency, speedups
from bench.tuning import RECALL, STEPS, Found, Ladder, Searcher, build_seconds, indexed, one_by_one, tune
from bench.workspace import Workspace

CACHE_BYTES = 4 << 30  # Lance's cache of indexes has 6 GiB, and its builds have no limit.
EFFORTS = [step / 16 for step in STEPS if 2 <= step <= 256]
COLUMNS = ["_row_id", "caption"]


def slow(space: Workspace, corpus: Corpus) -> bool:
    """Report whether to try the indexes that are slow to build."""
    return space.options.every_index or len(corpus.table) <= 100_000


def connect(space: Workspace, *flags: str) -> Client:
    flags = ("--memory", str(4 * CACHE_BYTES), "--cache-size", str(CACHE_BYTES), *flags)
    return space.enter_context(grebe.client(space, flags=flags))


def tables(space: Workspace, corpus: Corpus) -> dict[str, Path]:
    with space.part() as part:
        client = connect(part)

        def load(path: Path) -> None:
            client.append(path.name, corpus.table)
            client.action("index", table=path.name, column="score", type="sorted")
            client.action("index", table=path.name, column="caption", type="text")

        def build(kind: str, path: Path) -> None:
            client.action("index", table=path.name, column="embedding", type=kind)

        base = space.dataset(f"grebe-{corpus.name}", load)
        return {
            kind: indexed(space, f"grebe-index-{corpus.name}-{kind}", base, partial(build, kind))
            for kind in (["ivf", "hnsw"] if slow(space, corpus) else ["ivf"])
        }


def packed(corpus: Corpus, number: int) -> str:
    return base64.b64encode(corpus.query(number).tobytes()).decode()


def over_flight(client: Client, table: Path, corpus: Corpus, effort: float | None, text: bool = False) -> Any:
    def search(number: int, filter: str | None) -> list[int]:
        # LanceDB fuses only the first k of each ranking.
        parts: dict[str, Any] = {"k": K, "depth": K}
        if effort:
            parts["vector"] = {"column": "embedding", "query": packed(corpus, number), "effort": effort}
        if text:
            parts["text"] = {"column": "caption", "query": corpus.words(number)}
        found = client.read(table=table.name, columns=COLUMNS, filter=filter, search=parts)
        return list(found["_row_id"].to_pylist())

    return one_by_one(search)


def flight_ladders(client: Client, paths: dict[str, Path], corpus: Corpus) -> list[Ladder]:
    def searcher(kind: str, effort: float) -> Searcher:
        find = partial(over_flight, client, paths[kind], corpus, effort)
        return Searcher(GREBE, f"{kind}, effort={effort}", find(), find(text=True), {"effort": effort})

    return [[searcher(kind, effort) for effort in EFFORTS] for kind in paths]


def in_process(engine: grebe.Engine, table: Path, corpus: Corpus, effort: float, cold: bool = False) -> Any:
    def find(numbers: Sequence[int], _: str | None) -> Found:
        vector = {"column": "embedding", "queries": [packed(corpus, n) for n in numbers], "effort": effort}
        request = {"table": table.name, "columns": COLUMNS, "search": {"k": K, "vector": vector}}
        reply = engine.call("read" if cold else "search", grebe.UNTIMED, request, cold=cold)
        return reply["seconds"], reply.get("found") or [[0] * reply["rows"]]

    return find


def judge(
    space: Workspace,
    work: str,
    entries: Mapping[Contender, Callable[[], float]],
    target: float,
    turn: int = 20,
    figure: Callable[[Contender], str] = latency,
) -> Iterator[Row]:
    """Race contenders, each given with the way to find its recall on queries that it was not tuned on."""
    winners = space.race(list(entries), rounds=5, turn=turn)
    recalls = {c: entries[c]() for c in winners}
    (ours,) = (c for c in winners if c.family == GREBE)
    for row in speedups(work, winners, target, lambda c: f"{figure(c)} at recall {recalls[c]:.3f}"):
        row.grebe, row.met = f"{ours.setting}: {row.grebe}", row.met and recalls[ours] >= RECALL
        yield row


def build(space: Workspace) -> Iterator[Row]:
    """Build vector indexes, once each, and keep them for the other cases."""
    space.options.discard("*-index-*")
    for corpus in corpora(space):
        theirs = lance_search.datasets(space, corpus, slow(space, corpus))
        for kind, path in tables(space, corpus).items():
            alike = {name: p for name, p in theirs.items() if ("HNSW" in name) == (kind == "hnsw")}
            timed = [
                Contender(family, name, lambda _: Run(0), runs=[Run(build_seconds(p))])
                for family, name, p in [(GREBE, kind, path), *((LANCE, name, p) for name, p in alike.items())]
            ]
            yield from speedups(f"build {kind} on {corpus.label}", timed, 5)


def flight(space: Workspace) -> Iterator[Row]:
    """Flight: the 10 nearest and their captions, with and without a filter, against Lance in process."""
    for corpus in corpora(space):
        with space.part() as part:
            paths = lance_search.datasets(part, corpus, slow(part, corpus))
            ladders = flight_ladders(connect(part), tables(part, corpus), corpus)
            ladders += lance_search.ladders(paths, corpus)
            for share in SHARES:
                tuned = tune(part, corpus, share, ladders)
                for fresh in [False] if share == 1 else [False, True]:
                    entries = {s.contender(share, fresh): partial(s.recall, corpus, share) for s in tuned}
                    among = f", {share:.1%} passing {'a new' if fresh else 'the same'} filter" * (share < 1)
                    yield from judge(part, f"search {corpus.label}{among}", entries, 5)


def one_thread(space: Workspace) -> Iterator[Row]:
    """Go API, one thread: queries a second, against FAISS."""
    for corpus in corpora(space):
        with space.part() as part:
            engine = grebe.Engine(part, GREBE, f"-cache-bytes={CACHE_BYTES}", GOMAXPROCS="1")
            ladders: list[Ladder] = [
                [Searcher(GREBE, f"{kind}, effort={e}", in_process(engine, path, corpus, e)) for e in EFFORTS]
                for kind, path in tables(part, corpus).items()
            ]
            tuned = tune(
                part, corpus, 1, ladders + part.enter_context(faiss.ladders(corpus, slow(part, corpus)))
            )
            for queries, work in [(1, "one query at a time"), (100, "100 queries a call")]:
                entries = {s.contender(queries=queries): partial(s.recall, corpus, 1) for s in tuned}
                work, turn = f"search {corpus.label}, {work}", max(100 // queries, 3)
                yield from judge(part, work, entries, 1, turn, lambda c: f"{1 / c.seconds:,.0f} a second")


def text(space: Workspace) -> Iterator[Row]:
    """Flight: BM25 of three words, alone and fused with a vector, against LanceDB in process."""
    for corpus in corpora(space):
        with space.part() as part:
            client, ours = connect(part), tables(part, corpus)
            paths = lance_search.datasets(part, corpus, slow(part, corpus))
            searchers = [Searcher(GREBE, "", over_flight(client, ours["ivf"], corpus, None, text=True))]
            searchers += lance_search.texts(paths["IVF_RQ"], corpus)
            mine, theirs = (s.find(JUDGING, None)[1] for s in searchers[:2])
            shared = np.mean([np.isin(a, b).mean() for a, b in zip(mine, theirs, strict=True) if a])
            contenders = [s.contender() for s in searchers]
            for c in contenders:
                c.subject = c.family  # The tokenizers differ, and so can the number of matches.
            work = f"BM25 on {len(corpus.table):,} {corpus.name} captions, {shared:.0%} of the rows in common"
            yield from speedups(work, part.race(contenders, rounds=5, turn=20), 3, limit=LANCE)

            ladders = [*flight_ladders(client, ours, corpus), *lance_search.hybrids(paths, corpus)]
            entries = {
                Searcher(s.family, s.setting, s.hybrid).contender(): partial(s.recall, corpus, 1)
                for s in tune(part, corpus, 1, ladders)
                if s.hybrid
            }
            yield from judge(part, f"hybrid on {corpus.label}", entries, 3)


def cold(space: Workspace) -> Iterator[Row]:
    """S3: open a table with nothing known, and find the 10 nearest and their captions."""
    for corpus in corpora(space):
        with space.part() as part:
            table, bucket = part.enter_context(part.scratch(tables(part, corpus)["ivf"])), Bucket(part)
            with part.part() as briefly:  # As on any table in S3, a commit has left its hint.
                connect(briefly, "--store", bucket.location).action("tag", table=table.name, name="remote")
                time.sleep(0.2)
            engine = grebe.Engine(part, GREBE, "-store", bucket.location)
            entries: dict[Contender, Callable[[], float]] = {}
            # Recall is the same from any store, so it is tuned and judged on the local one.
            for near in tune(part, corpus, 1, flight_ladders(connect(part), {"ivf": table}, corpus)):
                find = in_process(engine, table, corpus, near.options["effort"], cold=True)
                entries[Searcher(GREBE, near.setting, find).contender()] = partial(near.recall, corpus, 1)
            for index, path in lance_search.datasets(part, corpus, slow(part, corpus)).items():
                uri = f"{bucket.uri(path)}/{lance_search.TABLE}"
                far = partial(open_lance, uri, storage_options=bucket.lance_options)
                for near in tune(part, corpus, 1, lance_search.ladders({index: path}, corpus, plain=True)):
                    searcher = lance_search.nearest(far, corpus, index, **near.options)
                    entries[searcher.contender()] = partial(near.recall, corpus, 1)
            yield from judge(part, f"open and search {corpus.label}", entries, 2, turn=1)
