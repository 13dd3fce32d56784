"""Shuffled batches of one version, for training."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from grebe import _relay, _shared
from grebe._channel import Channel, Request, forked
from grebe._shuffle import RowIds, Schedule, permute
from grebe._stream import ROW_ID, Stream
from grebe.errors import InvalidError

# Small batches share a take of about this size, and this many takes run ahead.
_TAKE_BYTES = 4 << 20
_TAKE_ROWS = 8192
_AHEAD = 3

_Take = tuple[pa.Table, list[int]]


class LoaderOptions(TypedDict, total=False):
    filter: str | None
    shuffle: bool
    """True by default."""
    seed: int
    """0 by default. Every rank needs the same."""
    rank: int
    world_size: int
    """By default $RANK and $WORLD_SIZE, as torchrun sets them, or else a single rank."""
    drop_last: bool
    """Leave out the rows that do not fill a batch on every rank."""


class Loader:
    """Each pass yields the rest of an epoch as Arrow tables, and moves on to the next epoch.

    Over all ranks an epoch has every row once.
    """

    def __init__(self, channel: Channel, request: Request, batch_size: int, options: LoaderOptions) -> None:
        self._channel, self._request = channel, request
        self._filter, self._shuffle = options.get("filter"), options.get("shuffle", True)
        self._seed, self._drop_last = int(options.get("seed", 0)), options.get("drop_last", False)
        self._batch_size = batch_size
        self._rank = options.get("rank", int(os.environ.get("RANK", 0)))
        self._world_size = options.get("world_size", int(os.environ.get("WORLD_SIZE", 1)))
        if batch_size < 1:
            raise InvalidError(f"batch_size is {batch_size}, but must be positive")
        if not 0 <= self._rank < self._world_size:
            raise InvalidError(f"rank is {self._rank}, but must be below world_size {self._world_size}")
        self.epoch = self.step = 0
        self._pin(request["version"])

    def _pin(self, version: int) -> None:
        request = {**self._request, "version": version}
        info = self._channel.plan(request)
        ids = Stream(self._channel, {**request, "columns": [ROW_ID], "filter": self._filter})
        rows = RowIds(batch[ROW_ID].to_numpy() for batch in ids)
        self._schedule = Schedule(rows.count, self._batch_size, self._world_size, self._drop_last)
        self._request, self._ids = request, rows
        take_rows = min(_TAKE_BYTES * info.total_records // max(info.total_bytes, 1), _TAKE_ROWS)
        self._steps_per_take: int = max(take_rows // self._batch_size, 1)

    @property
    def version(self) -> int:
        return int(self._request["version"])

    def __len__(self) -> int:
        """The batches in a whole epoch, which is the same on every rank."""
        return self._schedule.steps

    def __iter__(self) -> Iterator[pa.Table]:
        for batch in self.shard(0, 1):
            self.step += 1
            yield batch
        self.set_epoch(self.epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the present one keeps the place, so a resume survives it."""
        if epoch != self.epoch:
            self.epoch, self.step = epoch, 0

    def _settings(self) -> dict[str, Any]:
        return {
            "table": self._request["table"],
            "filter": self._filter,
            "shuffle": self._shuffle,
            "seed": self._seed,
            "batch_size": self._batch_size,
            "world_size": self._world_size,
            "drop_last": self._drop_last,
        }

    def state_dict(self) -> dict[str, Any]:
        """Return the place after the last batch yielded. One rank's state serves for all."""
        return {**self._settings(), "version": self.version, "epoch": self.epoch, "step": self.step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Return to a saved place, in the version that it was saved in."""
        for name, value in self._settings().items():
            if state[name] != value:
                raise InvalidError(f"the state was saved with {name}={state[name]!r}, not {value!r}")
        if state["version"] != self.version:
            self._pin(state["version"])
        self.epoch, self.step = state["epoch"], state["step"]

    def shard(self, worker: int, workers: int) -> Iterator[pa.Table]:
        """Yield one worker's share of the remaining steps, without moving the loader's place.

        Taking from the workers in turn gives the same order for any number of them.
        """
        steps = range(self.step + worker, len(self), workers)
        takes = _relay.run(self._takes, self.epoch, steps) if forked() else self._takes(self.epoch, steps)
        for table, sizes in takes:
            start = 0
            for size in sizes:
                yield table.slice(start, size)
                start += size

    def _takes(self, epoch: int, steps: range) -> Iterator[_Take]:
        ahead: deque[Future[_Take]] = deque()
        pool = ThreadPoolExecutor(2, "grebe-loader")
        try:
            for at in range(0, len(steps), self._steps_per_take):
                ahead.append(pool.submit(self._take, epoch, steps[at : at + self._steps_per_take]))
                if len(ahead) > _AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _take(self, epoch: int, steps: range) -> _Take:
        batches = [self._schedule.positions(step, self._rank) for step in steps]
        positions = np.concatenate(batches)
        if self._shuffle:
            positions = permute(positions, self._ids.count, self._seed, epoch)
        table = _shared.take(
            self._channel, {**self._request, "rows": self._ids.at(positions)}, len(positions)
        )
        return table, [len(batch) for batch in batches]
