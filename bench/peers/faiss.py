"""FAISS, all in memory. Its IVF indexes share one clustering. Each is tried with and without re-ranking."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import faiss
import numpy as np

from bench.corpus import Corpus, K
from bench.tuning import STEPS, Found, Ladder, Searcher

FAISS = "FAISS"


def indexes(corpus: Corpus, slow: bool) -> Iterator[tuple[str, Any]]:
    vectors = corpus.vectors
    rows, dim = vectors.shape
    lists = 1 << round(np.log2(2 * rows**0.5))
    sample = vectors[np.sort(np.random.default_rng(0).permutation(rows)[: 64 * lists])]
    clusters = faiss.Kmeans(dim, lists, niter=10, min_points_per_centroid=1)
    clusters.train(sample)
    for codes in ["RaBitQfs", f"PQ{dim // 2}x4fs", "SQ8", *(["RaBitQfs4", "SQ4"] if slow else [])]:
        if codes.startswith("PQ") and dim % 2:
            continue
        rotated = codes.startswith("RaBitQ")  # It expects its input rotated at random.
        name = f"{'RR,' if rotated else ''}IVF{lists},{codes}"
        index: Any = faiss.index_factory(dim, name)
        centres = clusters.centroids
        if rotated:
            rotation = index.chain.at(0)
            rotation.train(sample)
            centres = rotation.apply(centres)
        faiss.extract_index_ivf(index).quantizer.add(centres)
        index.train(sample)
        yield name, index
    for name in ["HNSW32,SQ8", "HNSW32,Flat", "HNSW32,RaBitQ"] if slow else []:
        index = faiss.index_factory(dim, name)
        index.train(sample)
        yield name, index


def searcher(name: str, index: Any, corpus: Corpus, setting: str) -> Searcher:
    def find(numbers: Sequence[int], _: str | None) -> Found:
        queries = np.array([corpus.query(number) for number in numbers])
        knobs: Any = faiss.ParameterSpace()
        knobs.set_index_parameters(index, setting)
        start = time.perf_counter()
        _, rows = index.search(queries, K)
        return time.perf_counter() - start, rows.tolist()

    return Searcher(FAISS, f"{name}, {setting}", find)


@contextmanager
def ladders(corpus: Corpus, slow: bool) -> Iterator[list[Ladder]]:
    """Build every index on all cores, and then hold FAISS to one thread."""
    vectors, cores = corpus.vectors, faiss.omp_get_max_threads()
    exact = faiss.IndexFlatL2(vectors.shape[1])
    exact.add(vectors)
    all: list[Ladder] = []
    for name, index in indexes(corpus, slow):
        index.add(vectors)
        steps = (
            [f"nprobe={n}" for n in STEPS] if "IVF" in name else [f"efSearch={n}" for n in STEPS if n >= K]
        )
        refined = faiss.IndexRefine(index, exact)
        for factor in [2, 4, 8, 16]:
            all.append(
                [searcher(f"{name},RFlat", refined, corpus, f"{s},k_factor_rf={factor}") for s in steps]
            )
        all.append([searcher(name, index, corpus, step) for step in steps])
    faiss.omp_set_num_threads(1)
    yield all
    faiss.omp_set_num_threads(cores)
