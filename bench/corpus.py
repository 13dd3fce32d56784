"""What is searched: rows with a caption, a score and an embedding, and queries with their true answers."""

import re
import sysconfig
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bench import clips
from bench.workspace import Workspace

Matrix = NDArray[np.float32]

K = 10
# No query is among the rows. Settings are chosen on the first, and judged and timed on the rest.
TUNING, JUDGING, TIMING = range(150), range(150, 450), range(150, 1000)
LEVELS = 1000  # of the score, evenly spread
SHARES = [1, 0.5, 0.1, 0.001]


def where(share: float, rng: np.random.Generator | None = None) -> str | None:
    """Return a filter that keeps a share of the rows. With rng its text is new, and its rows the same."""
    blur = rng.uniform(-0.4, 0.4) if rng else 0
    return None if share == 1 else f"score < {(round(share * LEVELS) - 0.5 + blur) / LEVELS:.12f}"


def unit(vectors: Matrix) -> Matrix:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors


def clustered(count: int, dim: int) -> tuple[pa.Array, Matrix]:
    """Return overlapping clusters of uneven size. Like embeddings, they vary most in few directions."""
    rng, clusters, rank = np.random.default_rng(0), max(count // 1000, 10), min(dim, 128)
    scales = np.arange(1, rank + 1, dtype=np.float32)[:, None] ** -0.3
    basis = unit(rng.standard_normal((rank, dim), np.float32)) * scales / np.linalg.norm(scales)
    centres = rng.standard_normal((clusters, rank), np.float32)
    weights, vectors = rng.lognormal(0, 0.7, clusters), np.empty((count, dim), np.float32)
    for chunk in np.array_split(vectors, count // clips.CHUNK_ROWS + 1):
        points = centres[rng.choice(clusters, len(chunk), p=weights / weights.sum())]
        chunk[:] = (points + rng.standard_normal(points.shape, np.float32)) @ basis
        chunk += rng.standard_normal(chunk.shape, np.float32) * np.float32(0.3 * dim**-0.5)
        unit(chunk)
    return clips.captions(rng, count), vectors


def prose() -> Iterator[str]:
    """Yield the sentences in the docstrings of Python's library and of the packages installed."""
    packages = Path(sysconfig.get_path("purelib"))
    roots = [
        Path(sysconfig.get_path("stdlib")),
        *(packages / p for p in ["scipy", "pandas", "pyspark", "ray"]),
    ]
    for path in (path for root in roots for path in sorted(root.rglob("*.py"))):
        for text in re.findall(r'"""(.*?)"""', path.read_text(errors="replace"), re.DOTALL):
            for sentence in re.split(r"(?<=\.)\s+|\n\s*\n", text):
                words = sentence.split()
                if 6 <= len(words) <= 30 and sum(w.isalpha() for w in words) >= 0.7 * len(words):
                    yield " ".join(words)


def sentences(count: int, _: int) -> tuple[pa.Array, Matrix]:
    """Return real sentences, and their embeddings by all-MiniLM-L6-v2."""
    import onnxruntime
    from embed_text import MiniLM

    onnxruntime.disable_telemetry_events()
    found = sorted(set(prose()))
    texts = pa.array(found).take(np.random.default_rng(0).permutation(len(found))[:count])
    model, vectors = MiniLM(), np.empty((len(texts), 384), np.float32)
    by_length = np.argsort([len(text) for text in texts.to_pylist()])  # for less padding
    for rows in np.array_split(by_length, len(texts) // 64):
        vectors[rows] = model(pa.record_batch({"text": texts.take(rows)}))
    return texts, vectors


@dataclass
class Corpus:
    name: str
    path: Path

    @cached_property
    def table(self) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(self.path / "rows.arrow"))).read_all()

    @cached_property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return dict(np.load(self.path / "queries.npz"))

    @property
    def vectors(self) -> Matrix:
        return np.asarray(self.table["embedding"].chunk(0).values).reshape(len(self.table), -1)

    @property
    def label(self) -> str:
        return f"{len(self.table):,} × {self.arrays['queries'].shape[1]} {self.name}"  # noqa: RUF001

    def query(self, number: int) -> Matrix:
        return np.asarray(self.arrays["queries"][number])

    def words(self, number: int) -> str:
        return str(self.arrays["words"][number])

    def recall(self, share: float, numbers: range, found: list[list[int]]) -> float:
        truths = self.arrays[f"truth-{share}"][numbers]
        return float(np.mean([np.isin(t, rows).mean() for t, rows in zip(truths, found, strict=True)]))


def nearest(queries: Matrix, vectors: Matrix, scores: Matrix) -> dict[str, NDArray[Any]]:
    """Return the true answers at each share. All vectors are of unit length."""
    truths: dict[float, list[NDArray[Any]]] = {share: [] for share in SHARES}
    kept = {share: np.flatnonzero(scores < share - 0.5 / LEVELS) for share in SHARES}
    for some in np.array_split(queries, len(queries) // 100):
        for products in some @ vectors.T:
            for share, rows in kept.items():
                truths[share].append(rows[np.argpartition(products[rows], -min(K, len(rows)))[-K:]])
    return {f"truth-{share}": np.array(rows) for share, rows in truths.items()}


def load(
    space: Workspace, name: str, make: Callable[[int, int], tuple[pa.Array, Matrix]], rows: int
) -> Corpus:
    def build(path: Path) -> None:
        rng, held = np.random.default_rng(1), TIMING.stop
        texts, vectors = make(rows + held, space.dim)
        scores = (rng.permutation(len(texts) - held) % LEVELS / LEVELS).astype(np.float32)
        embeddings = pa.FixedSizeListArray.from_arrays(vectors[held:].reshape(-1), vectors.shape[1])
        table = pa.table({"caption": texts[held:], "score": scores, "embedding": embeddings})
        path.mkdir()
        with pa.ipc.new_file(path / "rows.arrow", table.schema) as file:
            file.write_table(table)
        plain = ([w for w in text.lower().split() if w.isalpha()] for text in texts[:held].to_pylist())
        words = [" ".join(dict.fromkeys(rng.choice(choices, 3, replace=False))) for choices in plain]
        truths: dict[str, Any] = nearest(vectors[: JUDGING.stop], vectors[held:], scores)
        np.savez(path / "queries.npz", queries=vectors[:held], words=words, **truths)

    return Corpus(name, space.dataset(f"corpus-{name}", build))


def corpora(space: Workspace) -> Iterator[Corpus]:
    """Yield generated vectors at the benchmark's size, and real ones at a twentieth of it."""
    yield load(space, "clustered", clustered, space.rows)
    yield load(space, "sentences", sentences, max(space.rows // 20, 2000))
