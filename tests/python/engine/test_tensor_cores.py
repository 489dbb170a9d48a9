"""16-bit matmuls, convolutions and attention, at sizes around the tiles of the kernels that use tensor cores."""

import math

import numpy as np
import pytest
import torch

import frit
from support import assert_close, assert_equal, logging, sampled, to_frit, values

F, TF = frit.nn.functional, torch.nn.functional


@pytest.fixture
def narrow(device):
    """The 16-bit dtypes that the device has tensor cores for, or else float16."""
    return [torch.float16] + [torch.bfloat16] * (frit.mixed_precision_dtype(device) == frit.bfloat16)


def whole_numbers(*shape, dtype):
    """Their products and sums are exact in float32, so each result has one right rounding."""
    return torch.randint(-3, 4, shape).to(dtype)


def assert_exact(ours, theirs, inputs):
    """Compares the result and the inputs' gradients."""
    leaves, exact = [to_frit(x, requires_grad=True) for x in inputs], [x.double().requires_grad_() for x in inputs]
    actual, expected = ours(*leaves), theirs(*exact)
    seed = whole_numbers(*expected.shape, dtype=inputs[0].dtype)
    actual.backward(to_frit(seed))
    expected.backward(seed.double())
    for mine, reference in zip([actual, *(x.grad for x in leaves)], [expected, *(x.grad for x in exact)], strict=True):
        assert_equal(mine, reference.detach().to(seed.dtype).float())


PRODUCTS = [
    ((129, 72), (72, 136)), ((3, 33, 45), (3, 45, 19)), ((24, 2056), (2056, 40)), ((2, 1, 40, 16), (3, 16, 24)),
    ((256, 128), (128, 256)), ((1031, 777), (777, 515)), ((9, 8), (8, 4100)), ((2048, 768), (768, 2304)),
]  # fmt: skip


@pytest.mark.parametrize(("left", "right"), sampled(PRODUCTS, range(3), software_only=True))
def test_matmul(narrow, left, right):
    for dtype in narrow:
        a, b = whole_numbers(*left, dtype=dtype), whole_numbers(*right, dtype=dtype)
        if len(left) == 4:  # The gradient of a broadcast factor is rounded before it is summed.
            a, b = a.sign(), b.sign()
        assert_exact(frit.matmul, torch.matmul, [a, b])


def test_an_epilogue_sees_the_right_elements(narrow):
    for dtype in narrow:
        x, w, bias, skip = (whole_numbers(*s, dtype=dtype).sign() for s in [(70, 48), (88, 48), (88,), (70, 88)])
        actual = F.relu(F.linear(*map(to_frit, (x, w, bias)))) + to_frit(skip)
        assert_equal(actual, TF.linear(x.float(), w.float(), bias.float()).relu() + skip.float())


CONVOLUTIONS = [
    ((2, 16, 9, 11), (24, 16, 3, 3), {"padding": 1}),
    ((2, 8, 10, 9), (16, 8, 3, 3), {"padding": 1, "stride": 2}),
    ((1, 3, 17, 17), (10, 3, 5, 5), {"padding": 2, "stride": (2, 1), "dilation": (1, 2)}),
    ((3, 32, 7, 7), (40, 32, 1, 1), {"stride": 2}),
    ((2, 32, 8, 8), (32, 16, 3, 3), {"groups": 2}),
    ((8, 64, 28, 28), (128, 64, 3, 3), {"padding": 1, "stride": 2}),
    ((4, 3, 64, 64), (64, 3, 7, 7), {"padding": 3, "stride": 2}),
    ((2, 24, 13, 13), (72, 24, 2, 4), {"stride": 3, "dilation": 2}),
]


@pytest.mark.parametrize(("image", "filters", "options"), sampled(CONVOLUTIONS, range(3), software_only=True))
def test_convolution(device, narrow, image, filters, options):
    for dtype in narrow:
        inputs = [whole_numbers(*shape, dtype=dtype) for shape in (image, filters)]
        if device.type == "cuda":  # cuDNN may round partial sums to 16 bits.
            inputs = [x * (torch.rand(x.shape) < 0.03) for x in inputs]
        assert_exact(lambda x, w: F.conv2d(x, w, **options), lambda x, w: TF.conv2d(x, w, **options), inputs)


DEPTHWISE = [
    ((2, 8, 9, 14), (7, 7), {"padding": 3}),
    ((3, 12, 11, 9), (3, 5), {"padding": (1, 2), "stride": 2}),
    ((1, 4, 13, 20), (2, 3), {"padding": (0, 4), "stride": (2, 3), "dilation": (3, 2)}),
    ((16, 96, 28, 28), (3, 3), {"padding": 1}),
    ((5, 40, 3, 2), (5, 5), {"padding": 2}),
]


@pytest.mark.parametrize(("image", "window", "options"), sampled(DEPTHWISE, {1}, software_only=True))
def test_depthwise_convolution(narrow, image, window, options):
    options = options | {"groups": image[1]}
    for dtype in narrow:
        inputs = [whole_numbers(*shape, dtype=dtype) for shape in (image, (image[1], 1, *window))]
        assert_exact(lambda x, w: F.conv2d(x, w, **options), lambda x, w: TF.conv2d(x, w, **options), inputs)


ATTENTIONS = [
    ("causal", 45, 45, 16, 16), ("masked", 37, 52, 24, 8), ("dropout", 40, 24, 24, 24), ("plain", 130, 67, 64, 64),
    ("causal", 300, 300, 128, 128), ("added", 77, 200, 80, 80), ("causal", 96, 200, 256, 256), ("plain", 1, 90, 32, 96),
]  # fmt: skip


@pytest.mark.parametrize(
    ("kind", "queries", "keys", "size", "value_size"), sampled(ATTENTIONS, range(3), software_only=True)
)
def test_attention(narrow, kind, queries, keys, size, value_size):
    for dtype in narrow:
        shapes = [(2, 4, queries, size), (2, 2, keys, size), (2, 2, keys, value_size), (2, 4, queries, value_size)]
        q, k, v, seed = (torch.randn(shape).to(dtype) for shape in shapes)
        options, bias, factors = {"enable_gqa": True, "is_causal": kind == "causal"}, torch.zeros(queries, keys), 1
        if kind == "causal":
            bias = torch.full_like(bias, -math.inf).triu(1)
        elif kind == "masked":
            bias[:, 1:].masked_fill_(torch.rand(queries, keys - 1) < 0.3, -math.inf)
            options["attn_mask"] = to_frit(bias == 0)
        elif kind == "added":
            bias = torch.randn(2, 1, queries, keys).to(dtype)
            options["attn_mask"] = to_frit(bias)
        elif kind == "dropout":
            options["dropout_p"] = 0.25
            identity = torch.eye(keys, dtype=dtype).expand(v.shape).contiguous()
            frit.manual_seed(3)
            kept = values(F.scaled_dot_product_attention(*map(to_frit, (0 * q, k, identity)), **options)) != 0
            factors = torch.tensor(kept) / 0.75
            frit.manual_seed(3)
        ours = [to_frit(x, requires_grad=True) for x in (q, k, v)]
        exact = [x.double().requires_grad_() for x in (q, k, v)]
        actual = F.scaled_dot_product_attention(*ours, **options)
        columns, rows = (x.repeat_interleave(2, 1) for x in exact[1:])
        expected = ((exact[0] @ columns.mT / size**0.5 + bias).softmax(-1) * factors) @ rows
        actual.backward(to_frit(seed))
        expected.backward(seed.double())
        assert_close(actual, expected)
        for mine, reference in zip(ours, exact, strict=True):
            error = np.linalg.norm(values(mine.grad) - reference.grad.numpy())
            assert error < torch.finfo(dtype).eps * reference.grad.norm()


def test_attention_rounds_its_weights_without_bias(narrow):
    for dtype in narrow:
        q, k = (to_frit(x) for x in torch.randn(2, 1, 2, 200, 16).to(dtype))
        averages = F.scaled_dot_product_attention(q, k, frit.full_like(k, 1.9))
        assert abs(averages.float().mean().item() - torch.tensor(1.9, dtype=dtype).item()) < 2e-4


def test_vulkan_uses_cooperative_matrices_where_it_has_them():
    def ones(*shape):
        return frit.ones(shape, dtype=frit.float16, device="vulkan", requires_grad=True)

    def with_gradients(function, *inputs):
        frit.eval(*inputs)
        result = function(*inputs)
        result.backward(result.detach())
        return [x.grad for x in inputs]

    frit.eval(ones(1))  # The first 16-bit work also tries out the device's matrices.
    weights = frit.quant.quantize(frit.ones(520, 64), 4).to("vulkan")
    for results, kernels in [
        (lambda: with_gradients(frit.matmul, ones(43, 16), ones(16, 24)), 3),
        (lambda: with_gradients(F.conv2d, ones(1, 8, 9, 9), ones(16, 8, 3, 3)), 3),
        (lambda: with_gradients(F.scaled_dot_product_attention, *[ones(1, 1, 43, 16)] * 3), 3),
        (lambda: [frit.quant.linear(ones(143, 64), weights)], 1),
    ]:
        with logging() as messages:
            frit.eval(*results())
        found = sum("coopMatMulAdd" in message for message in messages)
        assert found == (kernels if frit.mixed_precision_dtype("vulkan") else 0)
