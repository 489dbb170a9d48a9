"""Paged attention over keys and values in 8 bits, against PyTorch's attention."""

import frit_internals
import pytest
import torch

import frit
from cuda_support import passes_as_planned_for_cuda
from frit._tensor import wrap
from support import to_frit

HEADS, KEY_HEADS = 4, 2
PAGES = [[2, 0, 4], [1, 3]]  # Of two sequences.
STEPS = [[(0, 0, 45), (1, 0, 3)], [(0, 45, 24), (1, 3, 40)], [(0, 69, 1), (1, 43, 1)]]  # Sequence, position, tokens.


def rounded(x):
    scale = 2 ** ((x.abs().amax(-1, keepdim=True).clamp_min(1e-30) / 127).log2().mul(256).ceil() / 256)
    return (x / scale).round() * scale


def attention(query, key, value):
    operands = (x.double().transpose(1, 2) for x in (query, key, value))
    return torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=True, enable_gqa=True).transpose(1, 2)


def in_steps(operands, expected):
    """Yields each step's result, and its part of `expected`. The cache grows after the first."""
    size, device = operands[0].shape[-1], frit.zeros(1).device
    layout = frit_internals.PagedLayout(KEY_HEADS, size, frit.float32, True)
    cache = [None, None]
    for runs, pages in zip(STEPS, [3, 5, 5], strict=True):
        cache = [frit_internals.grow_pages(layout, old, pages, device) for old in cache]
        assert wrap(cache[0]).numpy().nbytes == (pages + 1) * frit_internals.page_bytes(layout)
        *fresh, part = (torch.cat([x[i, at : at + count] for i, at, count in runs]) for x in [*operands, expected])
        placed = [(at, count, PAGES[i]) for i, at, count in runs]
        table = frit_internals.make_block_table(layout, placed, len(part), pages, device)
        inputs, is_short = (to_frit(x)._value for x in fresh), runs != STEPS[1]
        result, *cache = frit_internals.paged_attention(*inputs, table, size**-0.5, is_short, *cache)
        yield torch.tensor(wrap(result).to(frit.float32).numpy()).double(), part


def operands_of(size, dtype):
    query, key, value = (torch.randn(2, 70, heads, size) for heads in (HEADS, KEY_HEADS, KEY_HEADS))
    value *= torch.rand(2, 70, KEY_HEADS, 1) * 2
    key[:, 5], value[:, 6] = 0, 0
    return [x.to(dtype) for x in (query, key, value)]


def check_against_pytorch(size, dtype):
    query, key, value = operands = operands_of(size, dtype)
    expected = torch.stack([attention(query, rounded(key.double()), rounded(value.double())), attention(*operands)], -1)
    for result, part in in_steps(operands, expected):
        of_rounded, of_floats = ((result - x).norm() / x.norm() for x in part.unbind(-1))
        assert of_rounded < (5e-4 if dtype == torch.float32 else 6e-3)
        assert of_floats < 0.015


@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        (20, torch.float32),
        (64, torch.bfloat16),
        pytest.param(4, torch.float32, marks=pytest.mark.sweep),
        pytest.param(128, torch.float16, marks=pytest.mark.sweep),
        pytest.param(256, torch.float32, marks=pytest.mark.sweep),
    ],
)
def test_attention_over_8_bits_is_pytorchs(device, size, dtype):
    check_against_pytorch(size, dtype)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_is_not_rounded_away(device, bad):
    operands = operands_of(20, torch.float32)
    operands[2][1, 2, 0, 7] = bad
    result, _ = list(in_steps(operands, operands[0]))[-1]
    assert result.isfinite().all(-1).tolist() == [[True] * 4, [False, False, True, True]]


def test_a_page_of_8_bits_has_a_byte_for_each_element_and_four_for_each_scale():
    assert frit_internals.page_bytes(frit_internals.PagedLayout(8, 64, frit.bfloat16, True)) == 32 * 8 * 68
    assert frit_internals.page_bytes(frit_internals.PagedLayout(8, 64, frit.bfloat16, False)) == 32 * 8 * 128


def test_kernels_of_the_8_bit_cache_compile_for_cuda():
    passes_as_planned_for_cuda(check_against_pytorch, 64, torch.bfloat16)
