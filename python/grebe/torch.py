"""Shuffled batches of tensors for PyTorch."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import torch
from torch.utils import data

from grebe._columns import to_numpy
from grebe._loader import Loader, LoaderOptions
from grebe._reads import Names
from grebe._table import Table
from grebe.errors import InvalidError

__all__ = ["DataLoader", "Dataset", "to_tensors"]

Transform = Callable[[pa.Table], Any]


def to_tensors(batch: pa.Table) -> dict[str, Any]:
    """Return numbers and fixed-size vectors as tensors, and other columns as lists."""
    return {name: _to_tensor(name, batch[name]) for name in batch.column_names}


def _to_tensor(name: str, column: pa.ChunkedArray) -> Any:
    item = column.type
    while pa.types.is_fixed_size_list(item) or isinstance(item, pa.FixedShapeTensorType):
        item = item.value_type
    if not (pa.types.is_floating(item) or pa.types.is_integer(item) or pa.types.is_boolean(item)):
        return column.to_pylist()
    if column.null_count:  # As NaN they would quietly ruin a training run.
        raise InvalidError(f"column {name!r} has nulls: filter with IS NOT NULL, or pass a transform")
    # Tensors can be written to, and Arrow's buffers must not be.
    return torch.from_numpy(to_numpy(column).copy())


class Dataset(data.IterableDataset[Any]):  # type: ignore[misc, unused-ignore]
    """A loader's batches, shared among the workers of a torch DataLoader that has `batch_size=None`.

    It does not move the loader's place, since workers have only copies: call `loader.set_epoch`.
    """

    def __init__(self, loader: Loader, transform: Transform = to_tensors) -> None:
        self.loader, self.transform = loader, transform

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        worker = data.get_worker_info()
        share = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(self.transform, self.loader.shard(*share))


def _unchanged(batch: Any) -> Any:
    return batch


class DataLoader:
    """Each pass yields the rest of an epoch, and moves on to the next.

    It takes the options of `Table.loader`, and passes others, such as `num_workers` and `pin_memory`,
    to torch's DataLoader. Rank and world size come from torch.distributed, if that is initialized, and
    then all ranks must create it together, since they agree on rank 0's version.
    """

    def __init__(
        self,
        table: Table,
        batch_size: int,
        columns: Names | None = None,
        *,
        transform: Transform = to_tensors,
        **options: Any,
    ) -> None:
        ours = {name: options.pop(name) for name in LoaderOptions.__annotations__ if name in options}
        if options.get("persistent_workers") or not options.get("in_order", True):
            raise InvalidError("persistent_workers and in_order=False would lose the loader's place")
        if "rank" not in ours and torch.distributed.is_available() and torch.distributed.is_initialized():
            ours |= {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}
            version = [table.version]
            torch.distributed.broadcast_object_list(version, src=0)
            table = table.checkout(version[0])
        self.loader = table.loader(batch_size, columns, **ours)
        options = {"collate_fn": _unchanged, **options}
        self._batches = data.DataLoader(Dataset(self.loader, transform), batch_size=None, **options)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        # Workers read ahead, so only this process knows how far training has got.
        for batch in self._batches:
            self.loader.step += 1
            yield batch
        self.set_epoch(self.epoch + 1)

    @property
    def epoch(self) -> int:
        return self.loader.epoch

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)
