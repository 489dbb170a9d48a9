"""Which examples an epoch has, and in what order."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Protocol

from .. import _core, _errors
from ._datasets import listed

_native = _core.data


class Draws[Item](Protocol):
    """What a loader needs of a sampler. A list will do."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Item]: ...


class Sampler[Item]:
    """A base for samplers. `__iter__` yields an epoch's indices, or for a batch sampler lists of them.

    A loader reads them all when an epoch begins. What the sampler draws from frit's random functions there depends
    only on the loader's seed and the epoch.
    """

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """A dataset's indices, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler(Sampler[int]):
    """`num_samples` random indices of a dataset. Without replacement, none comes again until all have come."""

    def __init__(self, data_source: Sized, replacement: bool = False, num_samples: int | None = None) -> None:
        self.data_source, self.replacement, self.num_samples = data_source, replacement, num_samples
        self._native()  # It checks the arguments.

    def _native(self) -> _core.data.Sampler:
        return _native.random_sampler(len(self.data_source), self.replacement, self.__len__())

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples

    def __iter__(self) -> Iterator[int]:
        return iter(self._native().draw())


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order."""

    def __init__(self, indices: Iterable[int]) -> None:
        self.indices = _indices(indices)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter([self.indices[position] for position in RandomSampler(self.indices)])


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(self, weights: Iterable[float], num_samples: int, replacement: bool = True) -> None:
        self.weights, self.num_samples, self.replacement = listed(weights), num_samples, replacement
        self._native()  # It checks the arguments.

    def _native(self) -> _core.data.Sampler:
        try:
            weights = [float(weight) for weight in listed(self.weights)]
        except TypeError:
            raise _errors.ShapeError("WeightedRandomSampler: needs one number for each example") from None
        return _native.weighted_sampler(weights, self.num_samples, self.replacement)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        return iter(self._native().draw())


class BatchSampler(Sampler[list[int]]):
    """Cuts the indices of `sampler` into batches."""

    def __init__(self, sampler: Draws[int], batch_size: int, drop_last: bool = False) -> None:
        if batch_size < 1:
            raise _errors.ValueError(f"BatchSampler: the batch size {batch_size} is not positive")
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Iterator[list[int]]:
        batches = itertools.batched(self.sampler, self.batch_size)
        return (list(batch) for batch in batches if len(batch) == self.batch_size or not self.drop_last)


def _indices(values: Any) -> list[int]:
    try:
        return [operator.index(value) for value in listed(values)]
    except TypeError as error:
        raise _errors.DTypeError(
            f"DataLoader: a sampler yields integers, and a batch sampler lists of them: {error}"
        ) from None


def native_sampler(sampler: Draws[Any] | None, of_batches: bool) -> tuple[Callable[[], int], Callable[[], Any]] | None:
    """The two functions of the extension's sampler."""
    if sampler is None:
        return None
    if not isinstance(sampler, Iterable) or not isinstance(sampler, Sized):
        raise _errors.DTypeError(
            f"DataLoader: a sampler needs __len__ and __iter__; {type(sampler).__name__} lacks one"
        )

    def draw() -> Any:
        # A length may be an estimate, but an endless sampler must not fill the memory.
        limit = 4 * len(sampler) + 1000
        items = listed(sampler) if hasattr(sampler, "tolist") else list(itertools.islice(sampler, limit))
        if len(items) == limit:
            raise _errors.ValueError(f"DataLoader: the sampler goes on far beyond its length of {len(sampler)}")
        return [_indices(batch) for batch in items] if of_batches else _indices(items)

    return lambda: len(sampler), draw
