"""Quantized matrices, against the scheme written out in PyTorch."""

import copy
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch

import frit
from cuda_support import compiles
from frit import quant
from quant_reference import at_levels, by_llama_cpp, fake_quantized, in_16_bits, in_groups
from support import assert_close, assert_equal, counting, sampled, to_frit

# The CPU rounds each group of activations to 16 bits.
ROUNDING = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1.6e-2}


def quantized_pair(rows, columns, bits, group=32):
    """A matrix with rows of very different sizes, and its values in float64."""
    weight = torch.randn(rows, columns) * torch.rand(rows, 1).add(0.1)
    matrix = quant.quantize(to_frit(weight, device="cpu"), bits, group)
    return matrix, fake_quantized(weight, bits, group, matrix).double()


def assert_product(actual, expected, dtype="float32"):
    scale = float(expected.detach().std())
    tolerance = ROUNDING[dtype]
    np.testing.assert_allclose(actual.float().numpy(), expected.detach(), rtol=tolerance, atol=tolerance * scale)


@pytest.mark.parametrize(("bits", "group", "shape"), [(8, 32, (37, 100)), (4, 32, (16, 64)), (4, 96, (21, 200))])
def test_values_follow_the_scheme(device, bits, group, shape):
    weight = torch.randn(shape)
    weight[0], weight[1], weight[2], weight[3] = 0, weight[1].abs(), weight[2] * 1e-20, weight[3] * 1e30
    matrix = quant.quantize(to_frit(weight), bits, group)
    assert (matrix.shape, matrix.bits, matrix.group_size, matrix.device) == (shape, bits, group, device)
    expected = fake_quantized(weight, bits, group, matrix)
    assert_equal(quant.dequantize(matrix), expected)
    assert (
        (expected - weight).double().norm(dim=1) <= (0.01 if bits == 8 else 0.13) * weight.double().norm(dim=1)
    ).all()
    rows = torch.tensor([[shape[0] - 1, 0], [5, 5]])
    assert_equal(quant.embedding(to_frit(rows), matrix), expected[rows])


@pytest.mark.parametrize("bits", [8, 4])
def test_a_matrix_of_several_slices(bits):
    weight = frit.randn(300, 16_400)
    matrix = quant.quantize(weight, bits, 128)
    error = quant.dequantize(matrix) - weight
    if bits == 8:
        assert 0 < error.abs().max().item() <= 0.501 * matrix.scales.float().max().item()
    assert error.square().mean(1).max().item() < 0.01
    assert_equal(quant.dequantize(matrix), fake_quantized(torch.tensor(weight.numpy()), bits, 128, matrix))


@pytest.mark.parametrize("group", sampled([32, 128], {0}))
def test_4_bit_levels_are_nearly_the_best_of_all(device, group):
    weight = torch.randn(16, 512) * torch.randn(16, 512).mul(0.3).exp()  # Heavy tails, as in trained weights.
    groups = in_groups(weight, group)
    importance = (groups.square().mean(-1, keepdim=True) + groups.square()).sqrt()

    def errors(values):
        return (importance * (values - groups).square()).sum(-1)

    found = quant.dequantize(quant.quantize(to_frit(weight), 4, group))
    ours = errors(in_groups(torch.tensor(found.numpy()), group))
    least, most = groups.aminmax(dim=-1, keepdim=True)
    step, zeros = (most - least) / 15, torch.arange(16).reshape(-1, 1, 1, 1)
    best = torch.stack([errors(at_levels(groups, step * f, zeros)).amin(0) for f in torch.linspace(0.7, 1.2, 51)])
    assert ours.sum() < 1.02 * best.amin(0).sum()
    assert ours.sum() < 0.95 * errors(at_levels(groups, step, (-least / step).round())).sum()


def test_4_bits_lose_less_than_in_llama_cpp():
    weight = torch.randn(64, 2048) * torch.randn(64, 2048).mul(0.3).exp()
    ours = (fake_quantized(weight, 4) - weight).norm()
    assert all(ours < (by_llama_cpp(weight, form) - weight).norm() for form in ("Q4_0", "Q4_1"))


def test_weights_on_a_grid_stay_exact():
    weight = ((torch.arange(32) % 16 - torch.arange(16)[:, None]) * 0.25).float()
    assert_equal(quant.dequantize(quant.quantize(to_frit(weight), 4)), weight)


PRODUCTS = [
    (1, 40, 96, 8, 32, "float32"), (1, 33, 2112, 4, 64, "bfloat16"), (2, 16, 128, 4, 128, "float16"),
    (7, 50, 100, 4, 32, "float32"), (13, 24, 192, 8, 96, "bfloat16"), (33, 70, 160, 4, 32, "float32"),
    (70, 136, 256, 8, 64, "float16"), (290, 1030, 384, 4, 128, "bfloat16"), (131, 1100, 800, 8, 32, "float32"),
]  # fmt: skip


@pytest.mark.parametrize(("m", "n", "k", "bits", "group", "dtype"), PRODUCTS)
def test_products(device, m, n, k, bits, group, dtype):
    matrix, exact = quantized_pair(n, k, bits, group)
    x, bias = (torch.randn(shape).to(getattr(torch, dtype)) for shape in [(m, k), (n,)])
    result = quant.linear(to_frit(x), matrix.to(device), to_frit(bias))
    assert result.dtype == frit.DType[dtype]
    taken = in_16_bits(x, group) if device.type == "cpu" else x.double()
    assert_product(result, taken @ exact.T + bias.double(), dtype)


@pytest.mark.parametrize("architecture", [75, 90])
@pytest.mark.parametrize(("m", "n", "k", "bits", "group", "dtype"), [PRODUCTS[i] for i in (0, 2, 7)])
def test_cuda_kernels_compile(architecture, m, n, k, bits, group, dtype):
    matrix, _ = quantized_pair(n, k, bits, group)
    compiles(lambda: [quant.linear(frit.randn(m, k, dtype=frit.DType[dtype]), matrix)], architecture)


def test_views_batches_and_empty_inputs(device):
    matrix, exact = quantized_pair(20, 64, 4)
    matrix, x = matrix.to(device), torch.randn(2, 65, 3)
    assert_product(quant.linear(to_frit(x)[:, 1:].transpose(1, 2), matrix), x[:, 1:].mT.double() @ exact.T)
    assert_product(quant.linear(to_frit(x.flatten())[3:67], matrix), exact @ x.flatten()[3:67].double())
    assert quant.linear(frit.zeros((0, 64)), matrix).numpy().shape == (0, 20)


@pytest.mark.parametrize(("group", "k"), [(32, 64), (96, 576)])
def test_the_largest_codes_and_inputs_overflow_nothing_on_the_cpu(group, k):
    weight, x = torch.randn(50, k).sign(), torch.randn(101, k).sign()
    weight[0], weight[1], x[0], x[1] = 1, -1, 1, -1
    matrix = quant.quantize(to_frit(weight, device="cpu"), 8, group)
    assert_product(quant.linear(to_frit(x, device="cpu"), matrix), x.double() @ fake_quantized(weight, 8).double().T)


@pytest.mark.parametrize("rows", [6, 99])
def test_extreme_inputs_stay_in_their_rows(device, rows):
    matrix, exact = quantized_pair(16, 64, 8)
    x = torch.randn(rows, 64)
    x[2:5] *= torch.tensor([0, 1e-20, 1e30])[:, None]
    x[0, 3], x[1, 40] = float("nan"), float("inf")
    result = quant.linear(to_frit(x), matrix.to(device))
    assert not np.isfinite(result[:2].numpy()).any()
    assert not result[2].numpy().any()
    for row in (3, 4, 5):
        assert_product(result[row], exact @ x[row].double())


def test_a_product_is_one_kernel_and_expands_nothing(device):
    matrix, x = quantized_pair(512, 512, 4)[0].to(device), frit.randn(1, 512)
    frit.synchronize()
    frit.reset_peak_bytes()
    with counting() as grown:
        (quant.linear(x, matrix, x[0]).relu() + x).numpy()
    assert (grown.kernels_launched, grown.cpu_fallbacks) == (1, 0)
    assert grown.peak_bytes < 512 * 512 // 8


def test_gradients_reach_the_input_and_the_bias(device):
    matrix, exact = quantized_pair(40, 70, 4)
    x, bias, seed = torch.randn(2, 3, 70), torch.randn(40), torch.randn(2, 3, 40)
    ours = [to_frit(x, requires_grad=True), to_frit(bias, requires_grad=True)]
    quant.linear(ours[0], matrix.to(device), ours[1]).backward(to_frit(seed))
    assert_close(ours[0].grad, seed.double() @ exact)
    assert_close(ours[1].grad, seed.double().sum((0, 1)))


def test_the_gradient_of_a_large_matrix_holds_one_slice_of_floats():
    matrix, exact = quantized_pair(16_400, 1024, 4)
    x, seed = frit.randn(2, 1024, requires_grad=True), torch.randn(2, 16_400)
    frit.synchronize()
    frit.reset_peak_bytes()
    with counting() as grown:
        quant.linear(x, matrix).backward(to_frit(seed))
        assert_close(x.grad, seed.double() @ exact)
    assert grown.peak_bytes < 4 * exact.numel() // 3


def test_lora_trains_as_in_pytorch(device):
    plain = frit.nn.Linear(64, 24)
    layer = quant.LoraLinear(quant.QuantizedLinear.from_linear(plain, bits=4), rank=4, alpha=8)
    assert list(layer.state_dict()) == sorted(
        ["base.codes", "base.scales", "base.zero_points", "base.bias", "lora_A.weight", "lora_B.weight"],
        key=list(layer.state_dict()).index,
    )
    assert [name for name, variable in layer.named_parameters() if variable.requires_grad] == [
        "lora_A.weight",
        "lora_B.weight",
    ]
    weight = fake_quantized(torch.tensor(plain.weight.numpy()), 4, like=layer.base.weight).double()
    bias = torch.tensor(plain.bias.numpy())
    down, up = (torch.tensor(f.weight.numpy()).double().requires_grad_() for f in (layer.lora_A, layer.lora_B))
    assert not up.any()
    ours, theirs = frit.optim.SGD(layer.parameters(), lr=0.5), torch.optim.SGD([down, up], lr=0.5)
    x, target = torch.randn(8, 64), torch.randn(8, 24)
    losses = []
    for _ in range(5):
        ours.zero_grad()
        theirs.zero_grad()
        loss = (layer(to_frit(x)) - to_frit(target)).square().mean()
        expected = (x.double() @ weight.T + bias + 2 * x.double() @ down.T @ up.T - target).square().mean()
        loss.backward()
        expected.backward()
        ours.step()
        theirs.step()
        losses.append(loss.item())
        assert losses[-1] == pytest.approx(expected.item(), rel=1e-4)
    assert losses[-1] < 0.9 * losses[0]


def test_layers_convert_copy_and_load():
    layer, other = (quant.QuantizedLinear.from_linear(frit.nn.Linear(40, 8), 4) for _ in range(2))
    x = frit.randn(3, 40)
    expected = layer(x)
    other.load_state_dict(layer.state_dict())
    for same in (other, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer.to(frit.float32)):
        assert_equal(same(x), expected)
    with frit.autocast(frit.bfloat16):
        assert layer(x).dtype == frit.bfloat16


def test_rows_join():
    (first, top), (second, bottom) = quantized_pair(32, 40, 4), quantized_pair(5, 40, 4)
    assert_equal(quant.dequantize(quant.concat_rows([first, second])), torch.cat([top, bottom]))
    with pytest.raises(frit.ShapeError, match="multiple of 16"):
        quant.concat_rows([second, first])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: quant.quantize(frit.ones(4, 4), 3), frit.ValueError, "8 or 4 bits, not 3"),
        (lambda m: quant.quantize(frit.ones(4, 4), 4, 48), frit.ValueError, "not 48"),
        (lambda m: quant.quantize(frit.ones(4)), frit.ShapeError, r"shape \[4\]"),
        (lambda m: quant.quantize(frit.asarray([[1.0, frit.nan]])), frit.ValueError, "NaN"),
        (lambda m: quant.quantize(frit.asarray([[1.0, -frit.inf]]), 4), frit.ValueError, "infinity"),
        (lambda m: quant.linear(frit.ones(2, 31), m), frit.ShapeError, r"\[2, 31\].*\[5, 32\]"),
        (lambda m: quant.linear(frit.ones(32), m, frit.ones(4)), frit.ShapeError, "bias"),
        (lambda m: quant.linear(frit.ones(32, dtype=frit.float64), m), frit.DTypeError, "float64"),
        (lambda m: quant.linear(frit.ones(32), frit.ones(5, 32)), frit.DTypeError, "QuantizedMatrix"),
        (lambda m: quant.embedding(frit.asarray([5]), m).numpy(), frit.IndexError, "range"),
        (lambda m: quant.embedding(frit.asarray([-1]), m).numpy(), frit.IndexError, "range"),
        (lambda m: quant.QuantizedMatrix((17, 32), m.codes, m.scales), frit.ShapeError, "codes"),
        (lambda m: quant.QuantizedMatrix((5, 32), m.codes, m.scales.float()), frit.DTypeError, "bfloat16"),
        (lambda m: quant.LoraLinear(quant.QuantizedLinear(m), rank=0), frit.ValueError, "rank 0"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call(quant.quantize(frit.ones(5, 32)))


def version_one(path, **changes):
    """A file written from the documented format alone: row r holds (i % 16 - r) * 0.5 at column i."""
    word = sum(code << (code % 2 * 16 + code // 2 * 4) for code in range(8))
    words = np.array([word, word + 0x88888888] * 2, dtype=np.uint32).view(np.int32)
    tensors = {
        "w.codes": torch.tensor(words).reshape(1, 4, 1).repeat(1, 1, 16),
        "w.scales": torch.full((1, 1, 16), 0.5, dtype=torch.bfloat16),
        "w.zero_points": torch.arange(16, dtype=torch.uint8).reshape(1, 1, 16),
        "b": torch.ones(3),
    }
    metadata = {"frit.quantization.version": "1", "frit.quantization.matrix.w": "3 20 4 32"}
    safetensors.torch.save_file(tensors, path, metadata | {f"frit.quantization.{k}": v for k, v in changes.items()})
    return path


def test_files_have_the_documented_format(tmp_path):
    weights = quant.load_weights(version_one(tmp_path / "by_hand.safetensors"))
    assert_equal(quant.dequantize(weights["w"]), (torch.arange(20) % 16 - torch.arange(3)[:, None]) * 0.5)
    quant.save_weights(weights, tmp_path / "again.safetensors")
    first, second = (frit.safetensors_info(tmp_path / f"{name}.safetensors") for name in ("by_hand", "again"))
    assert first.tensors == second.tensors
    assert first.metadata.items() <= second.metadata.items()
    assert_equal(frit.load(tmp_path / "again.safetensors")["w.codes"], weights["w"].codes)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": "2"}, "format version 2"),
        ({"matrix.w": "3 20 4"}, "matrix w is damaged.*four numbers"),
        ({"matrix.w": "3 40 4 32"}, "matrix w is damaged.*codes"),
        ({"matrix.w": "3 -1 4 32"}, "matrix w is damaged"),
        ({"matrix.w": "9223372036854775807 9223372036854775807 4 32"}, "matrix w is damaged"),
        ({"matrix.v": "3 20 4 32"}, "matrix v is damaged.*missing"),
    ],
)
def test_damaged_files_are_refused(tmp_path, changes, words):
    with pytest.raises(frit.FileError, match=words):
        quant.load_weights(version_one(tmp_path / "weights.safetensors", **changes))
