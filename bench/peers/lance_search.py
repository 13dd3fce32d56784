"""Search in Lance and LanceDB, in process.

Partitions of 1,024 rows suit one query at a time better than the default, and the default suits the build.
Text is neither stemmed nor stripped of stop words, as in Grebe.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import lance
import lancedb

from bench.corpus import Corpus, K
from bench.peers.lance import LANCE, create, schemes
from bench.tuning import STEPS, Ladder, Searcher, indexed, one_by_one
from bench.workspace import Workspace

LANCEDB = "LanceDB"
TABLE = "clips.lance"  # LanceDB finds a table by this ending.

QUICK_TO_BUILD: dict[str, dict[str, Any]] = {
    "IVF_RQ": {"index_type": "IVF_RQ"},
    "IVF_RQ-1024": {"index_type": "IVF_RQ", "target_partition_size": 1024},
    "IVF_SQ-1024": {"index_type": "IVF_SQ", "target_partition_size": 1024},
}
SLOW_TO_BUILD: dict[str, dict[str, Any]] = {
    name: {"index_type": name} for name in ["IVF_PQ", "IVF_HNSW_SQ", "IVF_HNSW_RQ"]
}


def base(space: Workspace, corpus: Corpus) -> Path:
    def build(path: Path) -> None:
        table = create(path / TABLE, corpus.table, "2.2")
        table.create_scalar_index("score", "BTREE")
        table.create_scalar_index("caption", "INVERTED", stem=False, remove_stop_words=False)

    return space.dataset(f"lance-{corpus.name}", build)


def datasets(space: Workspace, corpus: Corpus, slow: bool) -> dict[str, Path]:
    def build(options: dict[str, Any], path: Path) -> None:
        if options["index_type"] == "IVF_PQ":  # It has no default. This is a byte for eight floats.
            options = {**options, "num_sub_vectors": max(corpus.vectors.shape[1] // 8, 1)}
        lance.dataset(path / TABLE).create_index("embedding", **options)

    return {
        name: indexed(
            space, f"lance-index-{corpus.name}-{name}", base(space, corpus), partial(build, options)
        )
        for name, options in (QUICK_TO_BUILD | SLOW_TO_BUILD if slow else QUICK_TO_BUILD).items()
    }


def settings(index: str) -> list[list[dict[str, Any]]]:
    """Return ladders of options, with each way of refining what the index finds."""
    refinements: list[dict[str, Any]] = [{}, {"refine_factor": 2}]
    if "PQ" in index:
        refinements = [{"refine_factor": 5}, {"refine_factor": 20}]
    elif index.startswith("IVF_RQ"):
        refinements += [{"quantized_refine_factor": 5}, {"approx_mode": "fast", "refine_factor": 5}]
    if "HNSW" in index:
        refinements.append({"approx_mode": "fast"})
        return [[{"ef": ef, **more} for ef in STEPS if ef >= 2 * K] for more in refinements]
    return [[{"nprobes": n, **more} for n in STEPS if n <= 1024] for more in refinements]


def describe(*names: str, **options: Any) -> str:
    return ", ".join([*names, *(f"{key}={value}" for key, value in options.items())])


def nearest(table: Callable[[], Any], corpus: Corpus, *names: str, **options: Any) -> Searcher:
    def search(number: int, filter: str | None) -> list[int]:
        query = {"column": "embedding", "q": corpus.query(number), "k": K, **options}
        scanner = table().scanner(
            ["caption", "_distance"], filter, nearest=query, prefilter=True, with_row_id=True
        )
        return list(scanner.to_table()["_rowid"].to_pylist())

    return Searcher(LANCE, describe(*names, **options), one_by_one(search), options=options)


def ladders(paths: dict[str, Path], corpus: Corpus, plain: bool = False) -> Iterator[Ladder]:
    """Yield the ways to search; if plain, only those that use an index and the default reader."""
    for index, path in paths.items():
        for scheme in ["file"] if plain else schemes(path / TABLE):
            table = partial(lambda opened: opened, lance.dataset(f"{scheme}://{path / TABLE}"))
            for steps in settings(index):
                yield [nearest(table, corpus, index, scheme, **options) for options in steps]
            if not plain and index == next(iter(paths)):  # Under a selective filter, no index may be best.
                yield [nearest(table, corpus, scheme, use_index=False)]


def texts(path: Path, corpus: Corpus) -> list[Searcher]:
    def by_lancedb(table: Any, number: int, _: str | None) -> list[int]:
        query = table.search(corpus.words(number), query_type="fts").select(["caption", "_score"])
        return list(query.with_row_id(True).limit(K).to_arrow()["_rowid"].to_pylist())

    def by_lance(table: Any, number: int, _: str | None) -> list[int]:
        found = table.to_table(
            ["caption", "_score"], limit=K, full_text_query=corpus.words(number), with_row_id=True
        )
        return list(found["_rowid"].to_pylist())

    return [
        Searcher(LANCEDB, "", one_by_one(partial(by_lancedb, lancedb.connect(path).open_table("clips")))),
        *(
            Searcher(
                LANCE, scheme, one_by_one(partial(by_lance, lance.dataset(f"{scheme}://{path / TABLE}")))
            )
            for scheme in schemes(path / TABLE)
        ),
    ]


def through_lancedb(table: Any, corpus: Corpus, options: dict[str, Any], hybrid: bool) -> Any:
    def search(number: int, _: str | None) -> list[int]:
        if hybrid:
            query = table.search(query_type="hybrid").vector(corpus.query(number)).text(corpus.words(number))
        else:
            query = table.search(corpus.query(number))
        for name, value in options.items():
            query = getattr(query, name)(value)
        return list(query.select(["caption"]).with_row_id(True).limit(K).to_arrow()["_rowid"].to_pylist())

    return one_by_one(search)


def hybrids(paths: dict[str, Path], corpus: Corpus) -> Iterator[Ladder]:
    """Yield LanceDB's vector searches, each with the hybrid that has the same settings."""
    for (index, path), refine in product(paths.items(), [0, 1]):
        table = lancedb.connect(path).open_table("clips")
        yield [
            Searcher(
                LANCEDB, describe(index, **o), *(through_lancedb(table, corpus, o, h) for h in [False, True])
            )
            for o in settings(index)[refine]
        ]
