"""The entries of `op_db` and their samples."""

import functools
import random
from typing import Any, NamedTuple

import torch

torch.cuda.is_available = lambda: False  # Otherwise the table mixes PyTorch's own GPU into its samples.

from torch.testing._internal import common_methods_invocations as table  # noqa: E402


class Sample(NamedTuple):
    number: int
    args: tuple
    kwargs: dict
    differentiated: Any = None  # Picks the part of the result that has a gradient.


def unseeded(op, *args, output_process_fn_grad=None, **kwargs):
    return op(*args, **kwargs)


# The table seeds each call of a random operation, which would leave one draw to judge a distribution by.
table.wrapper_set_seed = unseeded


@functools.cache
def entries(dtype):
    """By name. The jiterator's are CUDA source, which the CPU does not run, whatever the table says."""
    supported = [op for op in table.op_db if dtype in op.supported_dtypes("cpu") and "jiterator" not in op.name]
    return {op.full_name: op for op in supported}


def chosen(items, count, seed):
    """So many of the items, in their order."""
    if count is None or count >= len(items):
        return items
    return [items[place] for place in sorted(random.Random(seed).sample(range(len(items)), count))]


def converted(number, given):
    return Sample(number, (given.input, *given.args), dict(given.kwargs), given.output_process_fn_grad)


def samples_of(op, dtype, count, seed, extremes=False):
    learns = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    learns = learns and (dtype.is_floating_point or dtype.is_complex)
    torch.manual_seed(seed)
    random.seed(seed)
    make = op.reference_inputs if extremes else op.sample_inputs
    try:
        every = list(make("cpu", dtype, requires_grad=learns, set_seed=False))
    except ValueError:  # A few reference inputs would ask for the gradients of integers.
        every = list(make("cpu", dtype, set_seed=False))
    return chosen([converted(number, given) for number, given in enumerate(every)], count, seed)


def mistakes_of(op):
    """Calls that PyTorch refuses."""
    torch.manual_seed(0)
    every = op.error_inputs("cpu") if op.error_inputs_func else []
    return [converted(number, given.sample_input) for number, given in enumerate(every)]
