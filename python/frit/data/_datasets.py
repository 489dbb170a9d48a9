"""Examples by their index."""

import functools
import operator
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol, Self

from .. import _core, _errors
from .._handle import raw
from .._images import ImageMode, mode_number
from .._io import PathLike
from .._tensor import Tensor, wrap
from ..random import Generator
from ._collate import Packed, is_numeric
from ._transforms import Transform, native_transform, raw_part

_native = _core.data


class Examples(Protocol):
    """What a loader needs of a dataset. A list of pairs will do."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


def listed(values: Any) -> list[Any]:
    """The items of an iterable. A tensor or an array is read at once."""
    return list(values.tolist() if hasattr(values, "tolist") else values)


class Dataset[Example]:
    """A base for datasets. `__getitem__` returns `(input, target)`, a dict, or an example of any other structure.

    A loader's workers call it from several threads. What it draws from frit's random functions there depends only on
    the loader's seed, the epoch and the example's position in it.
    """

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __getitem__(self, index: int) -> Example:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")


class TensorDataset(Dataset[tuple[Tensor, Tensor]]):
    """Examples along the first axis of two tensors. A loader cuts its batches on their device."""

    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        self.inputs = inputs
        self.targets = targets

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.inputs[index], self.targets[index]


class Subset(Dataset[Any]):
    """Some examples of another dataset, such as those for validation."""

    def __init__(self, dataset: Examples, indices: Iterable[int] | Tensor) -> None:
        self.dataset = dataset
        self.indices = [operator.index(i) for i in listed(indices)]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]


def random_split(
    dataset: Examples, lengths: Iterable[float], generator: Generator | None = None, *, seed: int | None = None
) -> list[Subset]:
    """Deals the examples out at random, by `generator`, `seed`, or else `manual_seed`.

    The `lengths` are counts that add up to the dataset's size, or fractions that add up to 1.
    """
    if generator is not None:
        if not isinstance(generator, Generator) or seed is not None:
            raise _errors.ValueError("random_split: takes either a frit.random.Generator or a seed")
        seed = int(generator.integers(2**62, device="cpu"))
    parts = _native.random_split(len(dataset), listed(lengths), None if seed is None else seed % 2**64)
    return [Subset(dataset, indices) for indices in parts]


class _FromFiles(Dataset[tuple[Tensor, Tensor]]):
    _dataset: _core.data.Dataset
    _transform: Transform | None

    @property
    def transform(self) -> Transform | None:
        return self._transform

    def __len__(self) -> int:
        return int(self._dataset.size())

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        size = self._dataset.size()
        value, target = self._dataset.get(operator.index(index + size if -size <= index < 0 else index))
        return wrap(value), wrap(target)


class ImageFolder(_FromFiles):
    """The JPEG, PNG and WebP files under `root`, which has one folder for each class, with int64 labels.

    With the `classes` of a training set, a validation set gets the same labels even if it lacks some of them.
    """

    def __init__(
        self,
        root: PathLike,
        transform: Transform | None = None,
        *,
        mode: ImageMode = "RGB",
        classes: Iterable[str] = (),
    ) -> None:
        self.root = Path(root).expanduser()
        self._transform = transform
        names = [os.fsencode(name) for name in classes]
        self._dataset = _native.image_folder(self.root, native_transform(transform), mode_number(mode), names)
        self.classes = [os.fsdecode(name) for name in _native.classes(self._dataset)]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    @functools.cached_property
    def _samples(self) -> tuple[tuple[str, int], ...]:
        return tuple((str(path), label) for path, label in _native.samples(self._dataset))

    @property
    def samples(self) -> tuple[tuple[str, int], ...]:
        """Each example's path and label."""
        return self._samples

    @property
    def targets(self) -> tuple[int, ...]:
        return tuple(label for _, label in self._samples)


class RecordDataset(_FromFiles):
    """The examples of an `.rrec` file. `transform` is applied to the inputs."""

    def __init__(self, path: PathLike, transform: Transform | None = None) -> None:
        self._transform = transform
        self._dataset = _native.record_dataset(path, native_transform(transform))


class RecordWriter:
    """Writes examples to an `.rrec` file. It appears at `finish()`, or when a `with` block ends normally."""

    def __init__(self, path: PathLike) -> None:
        self._writer = _native.RecordWriter(path)
        self._finished = False

    def append(self, input: Any, target: Any) -> None:
        """Adds an example of tensors, arrays or numbers, of any shapes and dtypes."""
        self._writer.append(raw_part(input), raw_part(target))

    def finish(self) -> None:
        self._writer.finish()
        self._finished = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._writer.discard()
        elif not self._finished:
            self.finish()


def _load(dataset: Examples, stacks_pairs: bool, index: int) -> Packed:
    try:
        example = dataset[index]
        if stacks_pairs and type(example) in (tuple, list) and len(example) == 2 and all(map(is_numeric, example)):
            return raw_part(example[0]), raw_part(example[1])
        return (example,)
    except Exception as error:
        error.add_note(f"while loading example {index} of {type(dataset).__name__}")
        raise


def native_dataset(
    dataset: Examples, collate: Callable[[list[Packed]], Packed], stacks_pairs: bool
) -> _core.data.Dataset:
    """The extension's dataset. It calls back into Python only where the user's code has to run.

    With `stacks_pairs`, the extension stacks pairs of tensors itself. All other examples go to `collate`.
    """

    def inherits(base: type) -> bool:
        return all(getattr(type(dataset), name) is getattr(base, name) for name in ("__len__", "__getitem__"))

    if not hasattr(dataset, "__len__") or not hasattr(dataset, "__getitem__"):
        raise _errors.DTypeError(
            f"DataLoader: a dataset needs __len__ and __getitem__; {type(dataset).__name__} lacks one"
        )
    if isinstance(dataset, TensorDataset) and inherits(TensorDataset):
        return _native.tensor_dataset(raw(dataset.inputs), raw(dataset.targets))
    if isinstance(dataset, Subset) and inherits(Subset):
        return _native.subset(native_dataset(dataset.dataset, collate, stacks_pairs), dataset.indices)
    if isinstance(dataset, _FromFiles) and inherits(_FromFiles):
        return dataset._dataset
    return _native.python_dataset(
        functools.partial(len, dataset), functools.partial(_load, dataset, stacks_pairs), collate
    )
