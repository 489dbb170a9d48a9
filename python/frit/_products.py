"""Matrix products and their relatives."""

from collections.abc import Sequence

from . import _core, _errors
from ._arguments import Ints, choice, ints
from ._core import DType
from ._handle import Operand, operand, raw, raw_or_none
from ._tensor import Tensor, wrap

__all__ = [
    "einsum",
    "grouped_matmul",
    "int_matmul",
    "kron",
    "matmul",
    "scaled_matmul",
    "semiring_matmul",
    "tensordot",
    "vecdot",
]


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix product over the last two axes; the others broadcast."""
    return wrap(_core.matmul(raw(x1), raw(x2)))


def grouped_matmul(x1: Tensor, x2: Tensor, /, group_sizes: Tensor) -> Tensor:
    """One matmul for each group, as in a mixture of experts. The sizes stay on the device.

    With `x2` of shape [groups, k, n], each group of the rows of `x1` has its own matrix. With `x2` of shape [k, n],
    each group of the k terms has its own result.
    """
    return wrap(_core.grouped_matmul(raw(x1), raw(x2), raw(group_sizes)))


def int_matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """`matmul` of two int8 tensors, with exact sums in int32."""
    return wrap(_core.int_matmul(raw(x1), raw(x2)))


def scaled_matmul(
    x1: Tensor,
    x2: Tensor,
    /,
    scale_a: Operand = 1.0,
    scale_b: Operand = 1.0,
    *,
    bias: Tensor | None = None,
    out_dtype: DType = DType.float32,
) -> Tensor:
    """`x1 @ x2 * scale_a * scale_b + bias` for 8-bit floats, summed in float32 and rounded once."""
    return wrap(_core.scaled_matmul(raw(x1), raw(x2), operand(scale_a), operand(scale_b), raw_or_none(bias), out_dtype))


def semiring_matmul(x1: Tensor, x2: Tensor, /, semiring: str) -> Tensor:
    """The matrix product over "min-plus", "max-plus", "max-min", "min-max", "plus-max" or "or-and"."""
    names = ("min-plus", "max-plus", "max-min", "min-max", "plus-max", "or-and")
    return wrap(_core.semiring_matmul(raw(x1), raw(x2), choice("semiring_matmul:", semiring.replace("_", "-"), names)))


def einsum(subscripts: str, /, *operands: Tensor) -> Tensor:
    """NumPy's `einsum`, as matrix products in an order that keeps the work small."""
    result = wrap(_core.einsum(subscripts, [raw(tensor) for tensor in operands]))
    view = _rearranged(subscripts, operands[0]) if len(operands) == 1 else None
    return result if view is None else view


def _rearranged(subscripts: str, x: Tensor) -> Tensor | None:
    """The view that valid subscripts describe, if they only pick diagonals and reorder axes."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    letters = given.replace("...", "")
    if not arrow:
        wanted = "..." + "".join(sorted(letter for letter in letters if letters.count(letter) == 1))
    if set(letters) - set(wanted):
        return None
    unnamed = "".join(map(chr, range(x.ndim - len(letters))))
    labels = list(given.replace("...", unnamed))
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        x = x.diagonal(0, first, second)
        labels = [label for axis, label in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    order = [labels.index(label) for label in wanted.replace("...", unnamed)]
    return x.permute(order) if len(order) == len(labels) else None


def tensordot(x1: Tensor, x2: Tensor, /, axes: int | Sequence[Ints] = 2) -> Tensor:
    """Sums the products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    if not isinstance(axes, Sequence):
        return wrap(_core.tensordot(raw(x1), raw(x2), axes))
    if len(axes) != 2:
        raise _errors.ValueError(f"tensordot: axes needs a number or two lists, not {axes}")
    return wrap(_core.tensordot_over(raw(x1), raw(x2), ints(axes[0]), ints(axes[1])))


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The sum of conj(x1) * x2 along an axis. The other axes broadcast."""
    return wrap(_core.vecdot(raw(x1), raw(x2), axis))


def kron(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The Kronecker product."""
    return wrap(_core.kron(raw(x1), raw(x2)))
