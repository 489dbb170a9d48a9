"""What the planner does in a cheaper way than it is written: attention, repeated heads, and rows of odd length."""

import math
import random

import numpy as np
import pytest
import torch

import frit
from attention_spellings import SPELLINGS, attention_kernels, largest_buffer, nanogpt, plans_in, repeat_kv
from cuda_support import passes_as_planned_for_cuda
from support import assert_close, assert_fused_equals_unfused, logging, sampled, to_frit, values

F = frit.nn.functional


def operands(queries, keys, size=8):
    """Each test has sizes of its own, so that its plan is new."""
    seen = torch.rand(2, 1, queries, keys) > 0.4
    seen[..., 0] = True
    return [torch.randn(2, 4, queries, size), torch.randn(2, 4, keys, size), torch.randn(2, 4, keys, size), seen]


def run(library, spelling, data, dtype=None):
    leaves = [to_frit(x, requires_grad=True) if library is frit else x.clone().requires_grad_() for x in data[:3]]
    with frit.autocast(dtype):
        result = spelling(library, *leaves, to_frit(data[3]) if library is frit else data[3])
    (result.float() ** 2).sum().backward()
    return [result.detach(), *(x.grad for x in leaves)]


def checked_plans(spelling, data, dtype=None, compared=4):
    with logging() as messages:
        ours = run(frit, spelling, data, dtype)
        frit.eval(*ours)
    for actual, expected in list(zip(ours, run(torch, spelling, data), strict=True))[:compared]:
        if dtype is None:
            assert_close(actual, expected)
        else:
            assert np.linalg.norm(values(actual.float()) - values(expected)) < 0.02 * expected.norm()
    return messages


@pytest.mark.parametrize("name", sampled(SPELLINGS, range(1, 4), software_only=True))
def test_spelled_out_attention_stores_no_scores(device, name):
    keys = 40 + list(SPELLINGS).index(name)
    messages = checked_plans(SPELLINGS[name], operands(36, keys))
    passes = attention_kernels(messages)
    assert len(passes) == 2 and largest_buffer(messages) < 2 * 4 * 36 * keys * 2
    assert not any("matmul of" in plan for plan in plans_in(messages))
    assert (passes[0].count("#") == 3) == name.startswith(("causal", "unmasked"))


@pytest.mark.parametrize("name", sampled(SPELLINGS, [], software_only=True))
def test_rows_that_see_no_key(device, name):
    data = operands(20, 24)
    data[3][1, 0, 3] = False
    # Where -inf is filled in, the values' gradient is NaN, and flash attention makes the other two so too.
    fills_infinity = name in ("nanogpt", "capped", "by_einsum", "one_key_head", "grouped_einsum")
    checked_plans(SPELLINGS[name], data, compared=1 if fills_infinity else 4)


NARROW = [(name, length) for length in (128, 70) for name in SPELLINGS]


@pytest.mark.parametrize(("name", "length"), sampled(NARROW, [3]))
def test_spelled_out_attention_under_autocast(device, name, length):
    data = operands(length, length, 24 if name == "additive" else 16)
    passes = attention_kernels(checked_plans(SPELLINGS[name], data, frit.float16))
    assert len(passes) == (0 if name == "capped" and device.type == "cuda" else 2)


@pytest.mark.parametrize("name", sampled(["finite_filling", "additive_lowest", "additive"], []))
def test_rows_that_see_no_key_under_autocast(device, name):
    data = operands(64, 64, 16)
    data[3][1, 0, 3] = False
    ours, expected = run(frit, SPELLINGS[name], data, frit.bfloat16), run(torch, SPELLINGS[name], data)
    np.testing.assert_allclose(values(ours[0]), values(expected[0]), atol=0.05)


@pytest.mark.sweep
def test_padded_attention_compiles_for_cuda():
    passes_as_planned_for_cuda(checked_plans, SPELLINGS["repeated"], operands(70, 70, 16), frit.float16)


def weights_of(q, k, bias=0):
    return (q @ k.transpose(2, 3) / 4 + bias).softmax(dim=-1)


def with_weights_in_the_result(_, q, k, v, __):
    weights = (q @ k.transpose(2, 3)).softmax(dim=-1)
    return weights @ v + weights[..., :1]


def with_learned_mask(_, q, k, v, __):
    return weights_of(q, k, k[:1, :, None, :, 0]) @ v


def with_changed_gradient(_, q, k, v, __):
    scores = q @ k.transpose(2, 3) / 4
    scores.register_hook(lambda gradient: gradient.clamp(-0.1, 0.1))
    return scores.softmax(dim=-1) @ v


def with_mild_filling(_, q, k, v, seen):
    return (q @ k.transpose(2, 3)).masked_fill(~seen, -1.0).softmax(dim=-1) @ v


def over_queries(_, q, k, v, __):
    return (q @ k.transpose(2, 3)).softmax(dim=2) @ v


def with_transposed_scores(_, q, k, v, __):
    return (q @ k.transpose(2, 3)).transpose(2, 3).softmax(dim=-1) @ v


LOOK_ALIKES = [
    with_weights_in_the_result, with_learned_mask, with_changed_gradient, with_mild_filling, over_queries,
    with_transposed_scores,
]  # fmt: skip


@pytest.mark.parametrize("spelling", LOOK_ALIKES)
def test_what_only_looks_like_attention_stays_as_written(spelling):
    assert not attention_kernels(checked_plans(spelling, operands(19, 19)))


def test_kept_weights_and_a_read_before_the_backward_pass():
    def reading(library, q, k, v, seen):
        result = nanogpt(library, q, k, v, seen)
        assert math.isfinite(result.sum().item())
        return result

    assert not attention_kernels(checked_plans(reading, operands(18, 21)))


def test_dropout_draws_the_same_in_any_plan():
    q, k, v = (to_frit(x) for x in operands(17, 17)[:3])
    results = []
    for is_eager in (False, True):
        frit.set_eager(is_eager)
        frit.manual_seed(1)
        results.append((F.dropout(weights_of(q, k), 0.5) @ v).numpy())
    np.testing.assert_allclose(*results, atol=1e-5)


def test_a_plan_serves_only_its_own_scale():
    data = operands(22, 23)
    for scale in (0.25, 0.5, 0.125, 2.0, 0.25):
        checked_plans(lambda _, q, k, v, __, scale=scale: (q @ k.transpose(2, 3) * scale).softmax(dim=-1) @ v, data)


def test_a_gradient_that_is_scaled_otherwise():
    def doubled(_, q, k, v, __):
        scores = q @ k.transpose(2, 3)
        scores.register_hook(lambda gradient: gradient * 2)
        return (scores / 3).softmax(dim=-1) @ v

    assert len(attention_kernels(checked_plans(doubled, operands(17, 28)))) == 2


def test_layers_share_their_mask():
    def twice(library, q, k, v, seen):
        mask = library.where(seen, 0.0, -1e30)
        return weights_of(weights_of(q, k, mask) @ v, k, mask) @ v

    passes = attention_kernels(checked_plans(twice, operands(23, 22)))
    assert len(passes) == 4 and len({line.rpartition("#")[2] for line in passes}) == 1


def test_compiled_and_checkpointed_attention():
    def compiled(library, *tensors):
        layer = lambda *given: nanogpt(library, *given)  # noqa: E731
        return frit.compile(layer)(*tensors) if library is frit else layer(*tensors)

    def checkpointed(library, *tensors):
        layer = lambda *given: nanogpt(library, *given)  # noqa: E731
        return frit.checkpoint(layer, *tensors) if library is frit else layer(*tensors)

    assert len(attention_kernels(checked_plans(compiled, operands(25, 26)))) == 2
    assert len(attention_kernels(checked_plans(checkpointed, operands(25, 27)))) == 3


def interleave(x, times):
    repeat = frit.repeat if isinstance(x, frit.Tensor) else torch.repeat_interleave
    return repeat(x.transpose(1, 2), times, axis=2).transpose(1, 2)


def tile(x, times):
    return (frit if isinstance(x, frit.Tensor) else torch).tile(x, (1, times, 1, 1))


REPEATS = {"repeat_kv": repeat_kv, "interleave": interleave, "tile": tile}


@pytest.mark.parametrize("name", sampled(REPEATS, [0], software_only=True))
def test_repeated_heads_are_not_copied(device, name):
    def attend(library, q, k, v, seen):
        k, v = (REPEATS[name](x, 2) for x in (k, v))
        return library.nn.functional.scaled_dot_product_attention(q, k, v, seen)

    q, k, v, seen = operands(2, 50 + len(name), 16)
    messages = checked_plans(attend, [q, k[:, :2], v[:, :2], seen])
    assert (largest_buffer(messages) < 4 * k.numel()) == (name != "tile")


def test_the_gradient_of_repeated_heads_can_be_read():
    def gradients(library, convert):
        q, k, v = (convert(x).requires_grad_() for x in (data[0], data[1][:, :2], data[2][:, :2]))
        repeated = repeat_kv(k, 2)
        result = library.nn.functional.scaled_dot_product_attention(q, repeated, repeat_kv(v, 2))
        return library.autograd.grad((result**2).sum(), [repeated, k, v])

    data = operands(5, 9)
    for ours, expected in zip(gradients(frit, to_frit), gradients(torch, torch.clone), strict=True):
        assert_close(ours, expected)


def random_attention(seed):
    """Scales, masks and caps in any order, of which some can become flash attention and some cannot."""
    choose = random.Random(seed)
    frit.manual_seed(seed)
    batch, groups, repeats = (choose.choice([1, 2, 3]) for _ in range(3))
    queries, keys, size = choose.choice([1, 16, 21]), choose.choice([16, 21]), choose.choice([1, 4, 16])
    shapes = [(batch, groups * repeats, queries, size), (batch, groups, keys, size), (batch, groups, keys, 4)]
    leaves = [frit.randn(shape, requires_grad=choose.random() < 0.8) for shape in shapes]
    q, k, v = leaves[0], *(choose.choice(list(REPEATS.values()))(x, repeats) for x in leaves[1:])
    scores = q @ k.mT

    def mask_shape():
        return [choose.choice([1, length]) for length in scores.shape[choose.randrange(3) : 3]] + [keys]

    def hidden():
        if choose.random() < 0.4:
            return frit.ones(queries, keys).triu(choose.choice([1, 1, 2])) != 0
        return (frit.rand(mask_shape()) < 0.3) & (frit.arange(keys) > 0)

    changes = [
        lambda x: x * 0.5,
        lambda x: x / 3,
        lambda x: frit.tanh(x),
        lambda x: x - x.amax(choose.choice([-1, -1, -2]), True).detach(),
        lambda x: x - frit.randn(mask_shape()),
        lambda x: x + frit.where(hidden(), -1e9, 0.0),
        lambda x: x.masked_fill(hidden(), choose.choice([-math.inf, -1e9, -2.0])),
        lambda x: frit.where(frit.rand([*mask_shape()[:-1], 1]) < 0.8, x, -1e9),
    ]
    for change in choose.choices(changes, k=choose.randrange(4)):
        scores = change(scores)
    weights = scores.softmax(dim=-1)
    kept = [choose.choice([lambda w: w @ v, lambda w: (v.mT @ w.mT).mT])(weights)]
    kept += [choose.choice([scores, weights, k])] * (choose.random() < 0.2)
    wanted = [x for x in leaves if x.requires_grad]
    if wanted:
        (kept[0] * frit.randn(kept[0].shape)).sum().backward()
    return [x.detach() for x in kept] + [x.grad for x in wanted]


@pytest.mark.parametrize("block", sampled(range(2), [], software_only=True))
def test_random_attention_fused_against_unfused(device, block, request):
    count = (60 if device.type == "cpu" else 5) * (20 if request.config.getoption("full") else 1)
    assert_fused_equals_unfused(random_attention, range(block * count, (block + 1) * count), device)


HEADS = {
    "plain": lambda functional, logits, labels: functional.cross_entropy(logits.float(), labels, reduction="sum"),
    "smoothed": lambda functional, logits, labels: functional.cross_entropy(
        logits, labels, reduction="sum", label_smoothing=0.1
    ),
    "capped": lambda functional, logits, labels: functional.cross_entropy(logits.tanh() * 3, labels, reduction="sum"),
    "twice": lambda functional, logits, labels: HEADS["plain"](functional, logits, labels) + logits.float().mean(),
}


def check_odd_vocabulary(name, has_bias):
    data = [torch.randn(144, 128), torch.randn(2051, 128) / 16, torch.randn(2051)][: 2 + has_bias]
    labels = torch.randint(0, 2051, (144,)).index_fill(0, torch.tensor([5, 6]), -100)
    ours, theirs = [to_frit(x, requires_grad=True) for x in data], [x.requires_grad_() for x in data]
    with logging() as messages:
        with frit.autocast(frit.float16):
            loss = HEADS[name](F, F.linear(*ours), to_frit(labels))
        loss.backward()
        frit.eval(loss, *(x.grad for x in ours))
    expected = HEADS[name](torch.nn.functional, torch.nn.functional.linear(*theirs), labels)
    expected.backward()
    assert_close(loss, expected, "float16")
    for actual, wanted in zip(ours, theirs, strict=True):
        assert np.linalg.norm(values(actual.grad) - values(wanted.grad)) < 2e-3 * wanted.grad.norm()
    return "\n".join(plans_in(messages))


ODD = [("plain", True), ("smoothed", False), ("capped", True), ("twice", False), ("plain", False), ("smoothed", True)]


@pytest.mark.parametrize(("name", "has_bias"), sampled(ODD, [0]))
def test_an_odd_vocabulary_is_padded_for_tensor_cores(device, name, has_bias):
    lines = check_odd_vocabulary(name, has_bias).splitlines()
    matmuls = [line for line in lines if "matmul of" in line]
    is_padded = frit.mixed_precision_dtype(device) is not None
    assert len(matmuls) == 3 and all(("2112" in line) == is_padded for line in matmuls)
    if is_padded and name in ("plain", "smoothed"):
        assert sum(line.startswith("kernel over [144, 2112]") and "rows of" in line for line in lines) == 1
        assert not any(f": {4 * 144 * 2112} bytes" in line for line in lines)


def test_an_odd_vocabulary_compiles_for_cuda():
    passes_as_planned_for_cuda(check_odd_vocabulary, "plain", True)
