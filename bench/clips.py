"""The rows: video clips with a key, a caption of about 100 bytes, three scalars and an embedding."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ids = NDArray[np.int64]

KEY = "clip_id"
SCALARS = [KEY, "duration", "score", "views"]
CHUNK_ROWS = 1 << 16

VOCABULARY = """
the with and while near through across under behind towards person woman man child people group
walking running standing sitting holding looking talking playing driving riding cooking dancing
street kitchen garden beach forest mountain river bridge station market office stadium harbour field
small large bright dark wooden empty crowded narrow distant golden colourful ancient modern quiet
camera slowly quickly close view shot aerial footage background foreground morning evening night
red blue green yellow white black silver orange purple brown dog cat horse bird elephant dolphin
car bicycle train boat truck aeroplane motorcycle tractor table window door chair ladder umbrella
guitar piano laptop telephone newspaper basket bottle blanket jacket helmet glasses backpack balloon
sunlight shadow rain snow clouds waves smoke fire leaves flowers grass sand stones ice fog lightning
climbing jumping swimming painting writing reading carrying throwing catching pouring cutting opening
smiling waving pointing laughing waiting turning falling floating spinning building repairing washing
teacher farmer doctor musician athlete tourist student worker chef soldier dancer fisherman reporter
village city desert island valley tunnel rooftop factory library museum airport hospital classroom
bread coffee vegetables apples noodles cheese chocolate pancakes tomatoes lemonade soup strawberries
reveals follows passes enters leaves crosses approaches explains demonstrates prepares assembles
several three another together alone carefully suddenly gently outside inside beside above between
festival wedding concert parade interview rehearsal ceremony workshop tournament expedition lecture
"""
WORDS = pa.array(VOCABULARY.split())


def keys(rows: Ids) -> Ids:
    """Return the rows' keys, which are scattered like hashes, so that no minimum or maximum finds them."""
    return (rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) & np.uint64(2**63 - 1)).astype(np.int64)


def captions(rng: np.random.Generator, count: int) -> pa.Array:
    """Return 11 to 21 words each, with Zipf's frequencies."""
    offsets = np.concatenate([[0], np.cumsum(rng.integers(11, 22, count))]).astype(np.int32)
    weights = 1 / (np.arange(len(WORDS)) + 10)
    words = WORDS.take(rng.choice(len(WORDS), offsets[-1], p=weights / weights.sum()))
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words), " ")


def vectors(rng: np.random.Generator, count: int, dim: int) -> pa.Array:
    """Return Gaussian vectors of about unit length, which compress as little as real embeddings."""
    values = rng.standard_normal(count * dim, dtype=np.float32)
    values *= dim**-0.5
    return pa.FixedSizeListArray.from_arrays(values, dim)


def make(rng: np.random.Generator, rows: Ids, dim: int) -> pa.Table:
    """Return clips with the keys of some rows. If dim is 0 they have no embedding."""
    count = len(rows)
    columns: dict[str, Any] = {
        KEY: keys(rows),
        "caption": captions(rng, count),
        "duration": rng.uniform(1, 60, count).astype(np.float32),
        "score": rng.random(count, dtype=np.float32),
        "views": rng.geometric(1e-3, count).astype(np.int32),
    }
    if dim:
        columns["embedding"] = vectors(rng, count, dim)
    return pa.table(columns)


def table(count: int, dim: int, start: int = 0) -> pa.Table:
    """Return consecutive clips, the same ones each time."""
    rng, end = np.random.default_rng(start), start + count
    chunks = (np.arange(at, min(at + CHUNK_ROWS, end)) for at in range(start, end, CHUNK_ROWS))
    return pa.concat_tables(make(rng, rows, dim) for rows in chunks)


def corrections(rng: np.random.Generator, rows: Ids) -> pa.Table:
    return pa.table({KEY: keys(rows), "caption": captions(rng, len(rows))})
