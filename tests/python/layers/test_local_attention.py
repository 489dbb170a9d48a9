"""Attention with a sliding window, a soft cap or packed sequences."""

import itertools
import math

import numpy as np
import pytest
import torch

import frit
from cuda_support import passes_as_planned_for_cuda
from frit.nn import functional as F
from support import assert_close, assert_equal, has, sampled, to_frit, values


def reference(q, k, v, attn_mask=None, is_causal=False, window=None, softcap=None, sequence_ids=None):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if softcap is not None:
        scores = (scores / softcap).tanh() * softcap
    distance = torch.arange(q.shape[2])[:, None] - torch.arange(k.shape[2])
    visible = (distance.abs() < (window or math.inf)) & ((distance >= 0) | (not is_causal))
    if sequence_ids is not None:
        runs = sequence_ids.diff(prepend=sequence_ids[..., :1]).ne(0).cumsum(-1)
        visible = visible & (runs[..., None, :, None] == runs[..., None, None, :])
    if attn_mask is not None:
        visible, scores = (
            (visible & attn_mask, scores) if attn_mask.dtype == torch.bool else (visible, scores + attn_mask)
        )
    blind = ~visible.any(-1, keepdim=True)
    return (scores.masked_fill(~visible & ~blind, -math.inf).softmax(-1) * ~blind) @ v


def packed(*rows):
    """Only neighbours differ, so the numbers repeat."""
    return torch.stack([torch.repeat_interleave(torch.arange(len(row)) % 2, torch.tensor(row)) for row in rows])


def converted(options):
    return {name: to_frit(x) if isinstance(x, torch.Tensor) else x for name, x in options.items()}


def check(queries, keys, size, dtype, options):
    shapes = [(2, 4, queries, size), (2, 2, keys, size), (2, 2, keys, size), (2, 4, queries, size)]
    *inputs, seed = (torch.randn(shape).to(dtype) for shape in shapes)
    ours, exact = [to_frit(x, requires_grad=True) for x in inputs], [x.double().requires_grad_() for x in inputs]
    actual, expected = (
        F.scaled_dot_product_attention(*ours, enable_gqa=True, **converted(options)),
        reference(*exact, **options),
    )
    actual.backward(to_frit(seed))
    expected.backward(seed.double())
    assert_close(actual, expected)
    for mine, theirs in zip(ours, exact, strict=True):
        if dtype.itemsize > 2:
            assert_close(mine.grad, theirs.grad, least_scale=1)
        else:
            assert np.linalg.norm(values(mine.grad) - theirs.grad.numpy()) < torch.finfo(dtype).eps * theirs.grad.norm()


IDS = packed([1, 70, 3, 76], [150])
PROBLEMS = [
    (150, 150, 16, torch.float32, dict(is_causal=True, window=37, softcap=1.5, sequence_ids=IDS)),
    (150, 150, 16, torch.float16, dict(is_causal=True, window=50, softcap=2.0, sequence_ids=IDS)),
    (150, 150, 8, torch.float32, dict(sequence_ids=IDS[0], attn_mask=torch.arange(150) % 7 > 0)),
    (140, 30, 16, torch.float16, dict(window=20)),
    (140, 30, 5, torch.float32, dict(is_causal=True, window=9)),
    (33, 200, 24, torch.float64, dict(window=70, softcap=0.5)),
    (150, 150, 32, torch.bfloat16, dict(sequence_ids=IDS)),
    (40, 40, 16, torch.float32, dict(is_causal=True, window=1)),
    (40, 40, 16, torch.float32, dict(is_causal=True, window=2**40)),
    (64, 80, 16, torch.float16, dict(softcap=3.0, attn_mask=torch.linspace(-3, 3, 80).half())),
    (64, 64, 16, torch.bfloat16, dict(window=9, attn_mask=torch.linspace(-3, 3, 64).bfloat16())),
    (700, 700, 64, torch.bfloat16, dict(is_causal=True, window=256, sequence_ids=packed([300, 400], [5, 600, 95]))),
    (9, 9, 260, torch.float32, dict(window=3, softcap=1.0, sequence_ids=packed([4, 5], [1, 8]))),
]


@pytest.mark.parametrize(("queries", "keys", "size", "dtype", "options"), sampled(PROBLEMS, range(3), True))
def test_values_and_gradients(device, queries, keys, size, dtype, options):
    check(queries, keys, size, dtype if has(device, str(dtype).removeprefix("torch.")) else torch.float32, options)


@pytest.mark.parametrize("problem", sampled([(problem,) for problem in PROBLEMS], {0, 6, 10}))
def test_as_it_is_planned_for_cuda(problem):
    passes_as_planned_for_cuda(check, *problem)


def test_packed_sequences_are_attended_to_one_by_one():
    x, cuts = frit.randn(3, 90, 8), [0, 17, 18, 90]
    ids = to_frit(packed(np.diff(cuts))[0])
    parts = [x[:, start:end] for start, end in itertools.pairwise(cuts)]
    expected = frit.concat([F.scaled_dot_product_attention(y, y, y, is_causal=True) for y in parts], 1)
    assert_close(F.scaled_dot_product_attention(x, x, x, is_causal=True, sequence_ids=ids), expected)


def test_keys_far_outside_the_window_are_never_read(device):
    x = frit.randn(1, 1, 600, 8)
    spoiled = x.clone()
    spoiled[:, :, :100] = math.nan
    clean, other = (F.scaled_dot_product_attention(x, y, y, is_causal=True, window=20) for y in (x, spoiled))
    assert_equal(other[:, :, 400:], clean[:, :, 400:])


def test_second_derivatives():
    x, options = torch.randn(2, 2, 9, 4), dict(window=3, softcap=1.0, sequence_ids=packed([4, 5], [1, 8]))

    def second(library, attend, x, options):
        (first,) = library.autograd.grad(attend(x, x, x, **options).sin().sum(), [x], create_graph=True)
        return library.autograd.grad(first.square().sum(), [x])[0]

    actual = second(frit, F.scaled_dot_product_attention, to_frit(x, requires_grad=True), converted(options))
    assert_close(actual, second(torch, reference, x.double().requires_grad_(), options))


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        (5, dict(window=0), "at least one key"),
        (5, dict(softcap=0.0), "positive and finite"),
        (5, dict(softcap=math.nan), "positive and finite"),
        (5, dict(sequence_ids=torch.zeros(5)), "must be integers"),
        (5, dict(sequence_ids=torch.zeros(3, 5).long()), r"do not broadcast to \[2, 5\]"),
        (5, dict(sequence_ids=torch.zeros(2, 1).long()), r"do not broadcast to \[2, 5\]"),
        (6, dict(sequence_ids=torch.zeros(5).long()), "as many keys as queries"),
    ],
)
def test_errors(keys, options, message):
    q, k = frit.ones(2, 3, 5, 4), frit.ones(2, 3, keys, 4)
    with pytest.raises(frit.Error, match=message):
        F.scaled_dot_product_attention(q, k, k, **converted(options))
