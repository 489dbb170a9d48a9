"""Datasets and batches."""

from collections.abc import Iterator, Mapping

from . import _core
from ._arguments import DeviceLike
from ._core import Device
from ._handle import raw
from ._tensor import Tensor, wrap

__all__ = ["DataLoader", "TensorDataset"]


class TensorDataset:
    """Examples along the first axis of two tensors."""

    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        self.inputs = inputs
        self.targets = targets

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.inputs[index], self.targets[index]


class DataLoader:
    """Goes through a dataset in batches. Each loop over it is one epoch, in a new order if it shuffles."""

    def __init__(
        self,
        dataset: TensorDataset,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        device: DeviceLike | None = None,
        seed: int | None = None,
    ) -> None:
        self.dataset = dataset
        place = None if device is None else Device(device)
        self._loader = _core.DataLoader(
            raw(dataset.inputs), raw(dataset.targets), batch_size, shuffle, drop_last, place, seed
        )

    def __len__(self) -> int:
        return int(self._loader.size())

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return ((wrap(inputs), wrap(targets)) for inputs, targets in iter(self._loader.begin().next, None))

    def state_dict(self) -> dict[str, int]:
        """The seed, and the epoch and number of the first batch that the caller has not yet received."""
        return dict(zip(("seed", "epoch", "batch"), self._loader.state(), strict=True))

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next loop go on exactly there, without loading the examples before it."""
        self._loader.resume(state["seed"], state["epoch"], state["batch"])
