"""Which rows a rank gets at each step of an epoch, as a pure function, so that any step can come first."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from grebe.errors import InvalidError

Ints = NDArray[np.int64]
_ROUNDS = 8


def permute(positions: Ints, count: int, seed: int, epoch: int) -> Ints:
    """Map positions below count through a permutation that takes no memory.

    It is a Feistel network over the next power of two, reapplied to values that land beyond count.
    Unlike NumPy's shuffles it is the same in every release, which a checkpoint relies on.
    """
    keys = np.frombuffer(hashlib.shake_128(f"{seed}/{epoch}".encode()).digest(8 * _ROUNDS), "<u8")
    bits = max((count - 1).bit_length(), 4)
    values = positions.astype(np.uint64)
    outside = np.arange(len(values))
    while len(outside):
        values[outside] = _encipher(values[outside], bits, keys)
        outside = outside[values[outside] >= count]
    return values.astype(np.int64)


def _encipher(values: NDArray[np.uint64], bits: int, keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    high_bits, low_bits = bits // 2, bits - bits // 2
    high, low = values >> np.uint64(low_bits), values & np.uint64((1 << low_bits) - 1)
    for key in keys:
        mixed = (low + key) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        high, low = low, high ^ (mixed >> np.uint64(64 - high_bits))
        high_bits, low_bits = low_bits, high_bits
    return np.asarray((high << np.uint64(low_bits)) | low)


class RowIds:
    """Ascending row IDs as runs, so that memory grows with the gaps and not with the rows."""

    def __init__(self, chunks: Iterable[Ints]) -> None:
        positions, offsets = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
        self.count = last = 0
        for ids in chunks:
            offset = ids - np.arange(self.count, self.count + len(ids))
            (starts,) = np.nonzero(np.diff(offset, prepend=last))
            positions.append(starts + self.count)
            offsets.append(offset[starts])
            self.count, last = self.count + len(ids), offset[-1]
        self._positions, self._offsets = np.concatenate(positions), np.concatenate(offsets)

    def at(self, positions: Ints) -> Ints:
        return positions + self._offsets[np.searchsorted(self._positions, positions, "right") - 1]


@dataclass(frozen=True)
class Schedule:
    """Deals an epoch's positions out. Ranks get equally many batches, or a collective would hang."""

    rows: int
    batch_size: int
    world_size: int
    drop_last: bool

    def __post_init__(self) -> None:
        if self.rows < self.steps * self.world_size:
            raise InvalidError(
                f"{self.rows} rows cannot give {self.world_size} ranks equally many batches of at most "
                f"{self.batch_size}: set drop_last"
            )

    @property
    def steps(self) -> int:
        full, rest = divmod(self.rows, self.batch_size * self.world_size)
        return full + (rest > 0 and not self.drop_last)

    def positions(self, step: int, rank: int) -> Ints:
        full, rest = divmod(self.rows, self.batch_size * self.world_size)
        if 0 < rest < self.world_size and not self.drop_last:
            full -= 1  # The rest is too few to go round, so the last two steps share.
        batch = step * self.world_size + rank
        if step < full:
            return np.arange(batch * self.batch_size, (batch + 1) * self.batch_size)
        before = full * self.world_size
        start, batches = before * self.batch_size, self.steps * self.world_size - before
        first, end = (start + (self.rows - start) * (batch - before + i) // batches for i in (0, 1))
        return np.arange(first, end)
