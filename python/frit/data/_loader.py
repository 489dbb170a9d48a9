"""Batches."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import _core, _errors
from .._arguments import DeviceLike
from .._core import Device
from ._collate import Collate, collate_packed, default_collate, unpacked
from ._datasets import Examples, native_dataset
from ._samplers import Draws, native_sampler

_ORDER = ("batch_size", "examples", "shuffle", "checksum")


def _batches(epoch: _core.data.Epoch) -> Iterator[Any]:
    try:
        # A dataset's StopIteration must not pass for the epoch's end, as it would with iter(epoch.next, None).
        while (batch := epoch.next()) is not None:
            yield unpacked(batch)
    finally:
        epoch.close()  # A traceback may keep this frame, and with it the workers.


class DataLoader:
    """Goes through a dataset in batches. Each loop over it is one epoch, in a new order if it shuffles.

    `num_workers` threads stay at most `prefetch` batches ahead of the loop, and copy them to `device`. The batches
    follow from `seed`, or from `manual_seed`, whatever the number of workers. With `num_shards`, only the part
    numbered `shard` of each batch is loaded.

    A `sampler` chooses each epoch's indices, and a `batch_sampler` each batch's. `collate_fn` makes a batch of a list
    of examples, in place of `default_collate`.
    """

    def __init__(
        self,
        dataset: Examples,
        batch_size: int = 1,
        shuffle: bool = False,
        sampler: Draws[int] | None = None,
        batch_sampler: Draws[Iterable[int]] | None = None,
        *,
        collate_fn: Collate | None = None,
        num_workers: int = 0,
        prefetch: int = 3,
        drop_last: bool = False,
        device: DeviceLike | None = None,
        seed: int | None = None,
        num_shards: int = 1,
        shard: int = 0,
    ) -> None:
        if collate_fn is not None and not callable(collate_fn):
            raise _errors.DTypeError(f"DataLoader: collate_fn must be a function, not {type(collate_fn).__name__}")
        self.dataset = dataset
        self._samplers = sampler, batch_sampler
        self._batch_size = batch_size
        place = None if device is None else Device(device)
        seed = None if seed is None else seed % 2**64
        collate = functools.partial(collate_packed, default_collate if collate_fn is None else collate_fn, place)
        self._loader = _core.data.DataLoader(
            native_dataset(dataset, collate, stacks_pairs=collate_fn is None),
            batch_size,
            shuffle,
            drop_last,
            place,
            seed,
            num_workers,
            prefetch,
            num_shards,
            shard,
            native_sampler(sampler, of_batches=False),
            native_sampler(batch_sampler, of_batches=True),
            None if collate_fn is None else collate,
        )

    @property
    def batch_size(self) -> int:
        if self.batch_sampler is not None:
            raise AttributeError("DataLoader: with a batch sampler, it has no batch_size")
        return self._batch_size

    @property
    def sampler(self) -> Any:
        return self._samplers[0]

    @property
    def batch_sampler(self) -> Any:
        return self._samplers[1]

    def __len__(self) -> int:
        return int(self._loader.size())

    def __iter__(self) -> Iterator[Any]:
        return _batches(_core.data.Epoch(self._loader))

    def state_dict(self) -> dict[str, int]:
        """The seed, the epoch, the first batch that the caller has not yet received, and what that is counted in."""
        state = dict(zip(("seed", "epoch", "batch", *_ORDER), self._loader.state(), strict=True))
        return {key: value for key, value in state.items() if key != "checksum" or value != 0}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next loop go on exactly there, without loading the examples before it."""
        self._loader.resume(state["seed"], state["epoch"], state["batch"], *(state.get(key, 0) for key in _ORDER))
