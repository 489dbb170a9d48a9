"""Batches."""

from collections.abc import Iterator, Mapping

from .. import _core
from .._arguments import DeviceLike
from .._core import Device
from .._tensor import Tensor, wrap
from ._datasets import Examples, native_dataset

_ORDER = ("batch_size", "examples", "shuffle")


def _batches(epoch: _core.data.Epoch) -> Iterator[tuple[Tensor, Tensor]]:
    try:
        # A dataset's StopIteration must not pass for the epoch's end, as it would with iter(epoch.next, None).
        while (batch := epoch.next()) is not None:
            yield wrap(batch[0]), wrap(batch[1])
    finally:
        epoch.close()  # A traceback may keep this frame, and with it the workers.


class DataLoader:
    """Goes through a dataset in batches. Each loop over it is one epoch, in a new order if it shuffles.

    `num_workers` threads stay at most `prefetch` batches ahead of the loop, and copy them to `device`. The batches
    follow from `seed`, or from `manual_seed`, whatever the number of workers. With `num_shards`, only the part
    numbered `shard` of each batch is loaded.
    """

    def __init__(
        self,
        dataset: Examples,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        num_workers: int = 0,
        prefetch: int = 3,
        drop_last: bool = False,
        device: DeviceLike | None = None,
        seed: int | None = None,
        num_shards: int = 1,
        shard: int = 0,
    ) -> None:
        self.dataset = dataset
        self._batch_size = batch_size
        place = None if device is None else Device(device)
        seed = None if seed is None else seed % 2**64
        self._loader = _core.data.DataLoader(
            native_dataset(dataset),
            batch_size,
            shuffle,
            drop_last,
            place,
            seed,
            num_workers,
            prefetch,
            num_shards,
            shard,
        )

    @property
    def batch_size(self) -> int:
        return self._batch_size

    def __len__(self) -> int:
        return int(self._loader.size())

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return _batches(_core.data.Epoch(self._loader))

    def state_dict(self) -> dict[str, int]:
        """The seed, the epoch, the first batch that the caller has not yet received, and what that is counted in."""
        return dict(zip(("seed", "epoch", "batch", *_ORDER), self._loader.state(), strict=True))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next loop go on exactly there, without loading the examples before it."""
        self._loader.resume(state["seed"], state["epoch"], state["batch"], *(state.get(key, 0) for key in _ORDER))
