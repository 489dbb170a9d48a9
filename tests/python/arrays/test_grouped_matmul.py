"""The matmul of mixtures of experts."""

import pytest
import torch

import frit
from cuda_support import passes_as_planned_for_cuda
from support import assert_close, assert_equal, counting, dtype_name, has, sampled, to_frit


def reference(a, b, sizes):
    rest = a.shape[0 if b.ndim == 3 else 1] - sum(sizes)
    if b.ndim == 2:
        pairs = zip(a.split([*sizes, rest], 1), b.split([*sizes, rest]), strict=True)
        return torch.stack([left @ right for left, right in pairs][:-1])
    pairs = zip(a.split([*sizes, rest]), [*b, 0 * b[0]], strict=True)
    return torch.cat([left @ right for left, right in pairs])


def check(left, right, sizes, dtype, transposes):
    """Small whole numbers have exact products and sums, so each result has one right rounding."""
    turn = [(lambda x: x.mT) if is_turned else (lambda x: x) for is_turned in transposes]
    stored = [view(torch.randint(-1, 2, shape)).contiguous().to(dtype) for view, shape in zip(turn, (left, right))]  # noqa: B905
    ours, exact = [to_frit(x, requires_grad=True) for x in stored], [x.double().requires_grad_() for x in stored]
    actual = frit.grouped_matmul(turn[0](ours[0]), turn[1](ours[1]), frit.asarray(sizes))
    expected = reference(turn[0](exact[0]), turn[1](exact[1]), sizes)
    seed = torch.randint(-1, 2, expected.shape).to(dtype)
    actual.backward(to_frit(seed))
    expected.backward(seed.double())
    for mine, theirs in zip([actual, *(x.grad for x in ours)], [expected, *(x.grad for x in exact)], strict=True):
        assert dtype_name(mine) == dtype_name(seed)
        assert_equal(mine, theirs.detach().to(dtype).float())


PROBLEMS = [
    ((203, 32), (4, 32, 40), [70, 0, 1, 129], torch.float32, (False, True)),
    ((203, 32), (4, 32, 40), [0, 133, 5, 65], torch.float16, (False, True)),
    ((19, 75), (75, 7), [33, 0, 41], torch.float32, (False, False)),
    ((96, 16), (3, 16, 24), [3, 90, 0], torch.bfloat16, (True, False)),
    ((24, 160), (160, 16), [7, 100, 53], torch.float16, (False, True)),
    ((40, 1), (2, 1, 1), [1, 39], torch.float64, (False, False)),
    ((1, 5), (3, 5, 9), [0, 0, 1], torch.float32, (True, True)),
    ((900, 72), (40, 72, 136), [n % 7 * 7 for n in range(40)], torch.float32, (False, False)),
    ((2048, 256), (8, 256, 384), [1000, 3, 0, 500, 255, 129, 1, 160], torch.bfloat16, (False, True)),
    ((0, 4), (2, 4, 3), [0, 0], torch.float32, (False, False)),
    ((6, 0), (2, 0, 3), [2, 4], torch.float32, (False, False)),
]


@pytest.mark.parametrize(("left", "right", "sizes", "dtype", "transposes"), sampled(PROBLEMS, range(3), True))
def test_values_and_gradients(device, left, right, sizes, dtype, transposes):
    check(left, right, sizes, dtype if has(device, str(dtype).removeprefix("torch.")) else torch.float32, transposes)


@pytest.mark.parametrize("problem", sampled([(problem,) for problem in PROBLEMS], {0, 1, 4}))
def test_as_it_is_planned_for_cuda(problem):
    passes_as_planned_for_cuda(check, *problem)


def test_other_sizes_need_no_new_plan_and_the_epilogue_joins_the_kernel(device):
    a, b = torch.randn(50, 8), torch.randn(3, 8, 12)
    ours = [to_frit(a), to_frit(b)]
    for turn, sizes in enumerate([[10, 20, 20], [0, 49, 0], [50, 0, 0]]):
        given = frit.asarray(sizes)
        with counting() as grown:
            actual = frit.sigmoid(frit.grouped_matmul(*ours, given))
            frit.eval(actual)
        assert grown.plans_run == 1 and grown.plans_built <= (turn == 0) and grown.kernels_launched <= 4
        assert_close(actual, reference(a.double(), b.double(), sizes).sigmoid())


def test_autocast_and_second_derivatives():
    a, b, sizes = torch.randn(9, 4), torch.randn(2, 4, 3), [4, 5]
    with frit.autocast(frit.bfloat16):
        assert frit.grouped_matmul(to_frit(a), to_frit(b), frit.asarray(sizes)).dtype == frit.bfloat16

    def second(library, product, *inputs):
        first = library.autograd.grad(product(*inputs).sin().sum(), inputs, create_graph=True)
        return library.autograd.grad(sum(x.square().sum() for x in first), inputs)

    ours, exact = [to_frit(x, requires_grad=True) for x in (a, b)], [x.double().requires_grad_() for x in (a, b)]
    actual = second(frit, lambda x, y: frit.grouped_matmul(x, y, frit.asarray(sizes)), *ours)
    for mine, theirs in zip(actual, second(torch, lambda x, y: reference(x, y, sizes), *exact), strict=True):
        assert_close(mine, theirs)


@pytest.mark.parametrize("sizes", sampled([([5, -1],), ([4, 3],), ([2**63 - 1] * 2,)], {0}, True))
def test_sizes_that_do_not_fit_raise(device, sizes):
    with pytest.raises(ValueError, match="negative, or they add up to too many"):
        frit.grouped_matmul(frit.ones(6, 4), frit.ones(2, 4, 3), frit.asarray(sizes)).tolist()


@pytest.mark.parametrize(
    ("left", "right", "sizes", "message"),
    [
        ((6, 4), (2, 5, 3), [3, 3], r"needs \[m, k\]"),
        ((2, 6, 4), (2, 4, 3), [3, 3], r"needs \[m, k\]"),
        ((6, 4), (2, 4, 3), [2, 2, 2], "one size for each group"),
        ((6, 4), (2, 4, 3), [3.0, 3.0], "must be integers"),
    ],
)
def test_errors(left, right, sizes, message):
    with pytest.raises(frit.Error, match=message):
        frit.grouped_matmul(frit.ones(left), frit.ones(right), frit.asarray(sizes))
