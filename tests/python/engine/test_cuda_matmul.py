"""CUDA's own tensor-core matmul with the work that follows it. Without a GPU its plans are made and compiled."""

import random

import pytest
import torch

import frit
from cuda_support import CUDA, HAS_COMPILER
from support import assert_close, assert_equal, logging, sampled, to_frit

F, TF = frit.nn.functional, torch.nn.functional
DEVICE = "cuda" if CUDA.available else "cpu"


def gated(library, y, skip):
    gate, up = y.chunk(2, -1)
    return [gate.relu() * up]


# Whole numbers keep all of these exact.
EPILOGUES = {
    "activation": lambda library, y, skip: [y.relu()],
    "kept too": lambda library, y, skip: [y, (y > 0) * skip, y.float() + skip.float()],
    "gated": gated,
    "gated and kept": lambda library, y, skip: [y, *gated(library, y, skip)],
    "column sums": lambda library, y, skip: [z := y.sign() * skip, z.float().sum(0), z.float().amax(0)],
    "row sums": lambda library, y, skip: [(y.sign() * skip).float().sum(-1) * 2],
    "transposed": lambda library, y, skip: [y.relu() * skip.mT.contiguous().mT, skip[..., :1] * y],
}
SIZES = [(136, 72, 208), (1000, 200, 1552), (4104, 520, 768), (8, 8, 16), (33000, 64, 256), (8200, 136, 3088)]
WAYS = ["fused", "fused-mma", "fastest"]
CASES = [
    (name, size, way, (i + j + k) % 4, (i + k) % 2 == 0)
    for j, size in enumerate(SIZES if CUDA.available else SIZES[:1])
    for k, way in enumerate(WAYS if CUDA.available else WAYS[:2])
    for i, name in enumerate(EPILOGUES)
]


@pytest.fixture(autouse=True)
def restored_way():
    yield
    frit.set_cuda_matmul("fastest")


def whole_numbers(*shape, dtype=torch.bfloat16):
    return torch.randint(-2, 3, shape).to(dtype)


def placed(x, is_transposed=False):
    ours = to_frit(x.mT.contiguous() if is_transposed else x).to(DEVICE)
    frit.eval(ours)
    return ours.mT if is_transposed else ours


def run(way, work):
    """The results, and whether the plan had the instruction that `way` stands for."""
    frit.set_cuda_matmul(way)
    frit.set_cuda_precompile(90 if HAS_COMPILER and DEVICE == "cpu" else 0)
    with logging() as messages:
        for _ in range(4 if way == "fastest" else 1):  # The second run chooses, and the fourth is a replay.
            frit.eval(*(results := work()))
    frit.set_cuda_precompile(0)
    instruction = "mma.sync.aligned" if way == "fused-mma" else "mma"
    return results, not HAS_COMPILER or way == "fastest" or any(instruction in message for message in messages)


@pytest.mark.parametrize(
    ("name", "size", "way", "layouts", "has_bias"), CASES if CUDA.available else sampled(CASES, {3, 4, 12})
)
def test_epilogues(name, size, way, layouts, has_bias):
    (m, k, n), dtype = size, torch.float16 if layouts == 3 else torch.bfloat16
    x, w, bias, skip = (whole_numbers(*shape, dtype=dtype) for shape in [(m, k), (n, k), (n,), (m, n)])
    ours = placed(x, layouts & 1), placed(w, layouts & 2), placed(bias) if has_bias else None
    other = placed(skip)
    results, is_own = run(way, lambda: EPILOGUES[name](frit, F.linear(*ours), other))
    exact = TF.linear(x.float(), w.float(), bias.float() if has_bias else None).to(dtype)
    for actual, expected in zip(results, EPILOGUES[name](torch, exact, skip), strict=True):
        assert_equal(actual, expected.float())
    assert is_own


@pytest.mark.parametrize("way", WAYS[:2] if CUDA.available else sampled(WAYS[:2], set()))
@pytest.mark.parametrize("right_batch", [5, 1])
def test_batches(way, right_batch):
    a, b = whole_numbers(5, 200 + WAYS.index(way), 72), whole_numbers(right_batch, 72, 136)
    ours = placed(a), placed(b)
    (result,), is_own = run(way, lambda: [(ours[0] @ ours[1]).relu()])
    assert_equal(result, (a.float() @ b.float()).bfloat16().relu().float())
    assert is_own


GROUPS = [(sizes, way) for sizes in ([3, 0, 130, 61], [700, 64, 0, 1, 1300]) for way in WAYS[:2]]


@pytest.mark.parametrize(("sizes", "way"), GROUPS if CUDA.available else sampled(GROUPS[:2], {0}))
def test_groups_do_not_see_each_other(sizes, way):
    rows = sum(sizes) + 9 + WAYS.index(way)  # The CPU would reuse its plan for the other way.
    x, w, seed = whole_numbers(rows, 72), whole_numbers(len(sizes), 72, 264), whole_numbers(rows, 264)
    x[sum(sizes) :] = seed[sum(sizes) :] = torch.nan
    ours, counts = (placed(x), placed(w), placed(seed)), placed(torch.tensor(sizes))
    pairs = [(ours[0], ours[1]), (ours[2], ours[1].mT), (ours[0].mT, ours[2])]
    results, is_own = run(way, lambda: [frit.grouped_matmul(a, b, counts) for a, b in pairs])
    xs, seeds = x[: sum(sizes)].float().split(sizes), seed[: sum(sizes)].float().split(sizes)
    expected = [
        TF.pad(torch.cat([a @ b for a, b in zip(xs, w.float(), strict=True)]), (0, 0, 0, rows - sum(sizes))),
        TF.pad(torch.cat([a @ b.T for a, b in zip(seeds, w.float(), strict=True)]), (0, 0, 0, rows - sum(sizes))),
        torch.stack([a.T @ b for a, b in zip(xs, seeds, strict=True)]),
    ]
    for actual, exact in zip(results, expected, strict=True):
        assert_equal(actual, exact.bfloat16().float())
    assert is_own


@pytest.mark.parametrize("way", WAYS if CUDA.available else sampled(WAYS[:1], set()))
def test_timing_does_not_repeat_an_update(way):
    x, w = whole_numbers(2048, 64), whole_numbers(256, 64)
    ours, totals, runs = (placed(x), placed(w)), placed(torch.zeros(256)), []

    def work():
        runs.append(totals.add_(F.linear(*ours).relu().float().sum(0)))
        return [totals]

    run(way, work)
    assert_equal(totals, len(runs) * TF.linear(x.float(), w.float()).relu().sum(0))


@pytest.mark.parametrize("is_transposed", [False, True] if CUDA.available else sampled([False, True], {0}))
def test_odd_widths_get_aligned_rows(is_transposed):
    x, w, seed = whole_numbers(12001, 319), whole_numbers(283, 319), whole_numbers(12001, 283)
    ours, incoming = [placed(each, is_transposed).requires_grad_() for each in (x, w)], placed(seed)

    def work():
        y = F.linear(*ours).relu()
        return [y, *frit.autograd.grad(y, ours, incoming)]

    results, _ = run("cublas", work)
    y = TF.linear(x.float(), w.float()).relu()
    passed = seed.float() * (y > 0)
    for actual, exact in zip(results, [y, passed @ w.float(), passed.T @ x.float()], strict=True):
        assert_equal(actual, exact.bfloat16().float())


@pytest.mark.parametrize("way", WAYS if CUDA.available else WAYS[:1])
@pytest.mark.parametrize("is_image", [False, True] if CUDA.available else sampled([False, True], {0}))
def test_a_batch_norms_statistics_are_summed_in_the_epilogue(is_image, way):
    x, w, bias = whole_numbers(4096, 24) + 3, whole_numbers(72, 24), 50 * whole_numbers(72)
    w[5] = 0  # A constant channel.
    ours = placed(x), placed(w), placed(bias)
    mean, variance = placed(torch.zeros(72)), placed(torch.ones(72))

    def work():
        if is_image:
            y = F.conv2d(ours[0].reshape(4, 32, 32, 24).permute(0, 3, 1, 2), ours[1].reshape(72, 24, 1, 1))
        else:
            y = F.linear(*ours)
        normed = F.batch_norm(y, mean, variance, training=True, momentum=1.0)
        return [frit.moveaxis(normed, 1, -1).reshape(4096, 72), mean]

    (result, _), is_own = run(way, work)
    y = TF.linear(x.float(), w.float(), None if is_image else bias.float()).bfloat16().double()
    assert_close(mean, y.mean(0))
    assert_close(variance, y.var(0))
    assert_close(result, TF.batch_norm(y, None, None, training=True))
    assert is_own


def random_epilogues(choose, leaves):
    """Matmuls and exact work on their results, in a random order, of which a random part is kept."""
    x, weights, pool = leaves[0], leaves[1:4], [leaves[4]]
    steps = [
        lambda a, b: F.linear(x, choose.choice(weights), choose.choice([None, leaves[4][0]])),
        lambda a, b: F.linear(x.sign(), choose.choice(weights)) + a,
        lambda a, b: a.relu(),
        lambda a, b: a.sign() * b,
        lambda a, b: frit.where(a > b, a, b[:1]),
        lambda a, b: (a.float() - b.float().sign().sum(choose.randrange(2), True)).to(a.dtype),
        lambda a, b: frit.concat([a[:, :40].relu() * a[:, 40:].sign(), b[:, 40:]], 1),
        lambda a, b: a.flip(0) - b.reshape(-1, 8).amax(1, True).expand(-1, 8).reshape(a.shape),
    ]
    for _ in range(choose.randrange(3, 12)):
        pool.append(choose.choices(steps, [3, 2, *[1] * 6])[0](pool[-1], choose.choice(pool)))
    return [choose.choice([pool[-1], pool[-1].float().sum(0)]), *choose.sample(pool[1:], choose.randrange(3))]


@pytest.mark.parametrize("seed", range(24) if CUDA.available else sampled(range(24), {0}))
def test_random_graphs_joined_against_apart(seed):
    leaves = [placed(whole_numbers(*shape)) for shape in [(300, 24), *[(80, 24)] * 3, (300, 80)]]
    joined, _ = run(WAYS[seed % 2], lambda: random_epilogues(random.Random(seed), leaves))
    frit.set_eager(True)
    for actual, expected in zip(joined, random_epilogues(random.Random(seed), leaves), strict=True):
        assert_equal(actual, expected)


def test_the_result_does_not_replace_what_the_epilogue_reads():
    x, y, w, v = (whole_numbers(rows, 24) for rows in (304, 304, 80, 80))
    first, second = (placed(x), placed(w)), (placed(y), placed(v))
    (result,), is_own = run("fused-mma", lambda: [frit.maximum(F.linear(*first), F.linear(*second))])
    assert_equal(result, torch.maximum(TF.linear(x.float(), w.float()), TF.linear(y.float(), v.float())))
    assert is_own


def test_an_unknown_way_is_refused():
    with pytest.raises(ValueError, match="'cutlass' is not fastest, cublas"):
        frit.set_cuda_matmul("cutlass")
