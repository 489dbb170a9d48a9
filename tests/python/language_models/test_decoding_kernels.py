"""The kernels of a decoding step in 16 bits: one row times a matrix, with its prologue, and paged attention."""

import numpy as np
import pytest
import torch

import frit
from cuda_support import compiles
from frit import quant
from quant_reference import fake_quantized
from support import assert_close, counting, sampled, to_frit
from tiny_decoders import save_decoder
from tiny_models import assert_greedy

# Each gets a library's functions, a row, and a row that is twice as long.
ROWS = {
    "plain": lambda f, x, both: x,
    "rms_norm": lambda f, x, both: f.rms_norm(x, x.shape[-1:], both[0, : x.shape[-1]], 1e-5),
    "layer_norm": lambda f, x, both: f.layer_norm(x, x.shape[-1:]),
    "gate": lambda f, x, both: f.silu(both[:, : x.shape[-1]]) * both[:, x.shape[-1] :],
}


def layer_pair(n, k, bits, dtype):
    """frit's layer on the default device, and its weights in float64."""
    weight = (torch.randn(n, k) / k**0.5).to(dtype)
    if bits == 16:
        own = to_frit(weight)
        return (lambda x: frit.nn.functional.linear(x, own)), weight.double()
    matrix = quant.quantize(to_frit(weight.float(), device="cpu"), bits, 32)
    exact, matrix = fake_quantized(weight.float(), bits, 32, matrix).double(), matrix.to(frit.default_device())
    return (lambda x: quant.linear(x, matrix)), exact


CASES = [
    ("rms_norm", 16, 70, 2056, "bfloat16"), ("gate", 4, 100, 4128, "bfloat16"), ("layer_norm", 8, 130, 256, "float16"),
    ("plain", 16, 4099, 128, "float16"), ("plain", 4, 9000, 320, "float16"), ("gate", 16, 64, 9216, "float16"),
    ("rms_norm", 8, 2048, 2048, "bfloat16"), ("gate", 8, 17, 32, "bfloat16"), ("rms_norm", 4, 3072, 2048, "bfloat16"),
]  # fmt: skip


@pytest.mark.parametrize(("row", "bits", "n", "k", "dtype"), sampled(CASES, {0, 1, 2}, software_only=True))
def test_a_row_is_made_inside_its_matmul(device, row, bits, n, k, dtype):
    narrow = getattr(torch, dtype)
    layer, weight = layer_pair(n, k, bits, narrow)
    for _ in range(4):  # The last runs are replayed.
        inputs = [torch.randn(1, size).to(narrow) for size in (k, 2 * k, n)]
        x, both, residual = map(to_frit, inputs)
        with counting() as work:
            result = layer(ROWS[row](frit.nn.functional, x, both)) + residual
            frit.eval(result)
        assert_close(result, ROWS[row](torch.nn.functional, *inputs[:2]).double() @ weight.T + inputs[2])
    if device.type == "cuda":
        assert work.kernels_launched == 1


def test_a_row_that_others_read_or_that_is_replaced(device):
    layer, weight = layer_pair(256, 256, 16, torch.float16)
    start = torch.randn(1, 256).half()
    expected, x = start, to_frit(start)
    for _ in range(3):
        made = x.tanh()
        x = layer(x.sin()) + x  # It may not be written over what other workgroups still read.
        kept = layer(made)
        assert_close(kept, expected.tanh().double() @ weight.T)
        assert_close(made, expected.tanh())
        assert_close(x, expected.sin().double() @ weight.T + expected)
        expected = torch.tensor(x.numpy())


def test_an_extreme_row_times_quantized_weights(device):
    layer, weight = layer_pair(16, 64, 4, torch.bfloat16)
    x = (torch.randn(5, 64) * torch.tensor([1, 1, 0, 1e-20, 1e30])[:, None]).bfloat16()
    x[0, 3], x[1, 40] = float("nan"), float("inf")
    results = [layer(to_frit(row[None])) for row in x]
    assert not any(np.isfinite(result.float().numpy()).any() for result in results[:2])
    for result, row in zip(results[2:], x[2:], strict=True):
        assert_close(result, row[None].double() @ weight.T)


def test_a_prompt_holds_one_dequantized_matrix_at_a_time(device):
    layers = [layer_pair(512, 512, 4, torch.float16) for _ in range(12)]
    start = torch.randn(256, 512).half()
    x, expected = to_frit(start), start.double()
    frit.eval(x)
    frit.reset_peak_bytes()
    with counting() as work:
        for layer, weight in layers:
            x, expected = layer(x), expected @ weight.T
        frit.eval(x)
    assert np.abs(x.numpy() - expected.numpy()).max() < 0.02
    assert work.peak_bytes < 6 * 512 * 512 * 2


PARTIAL_ROTARY = {"rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.5, "rope_theta": 100.0}}
DECODINGS = [
    ("llama", {"head_dim": 64}, 70), ("gemma2", {"head_dim": 32}, 45), ("mistral", {"head_dim": 128}, 1020),
    ("llama", {"head_dim": 64}, 2140), ("gemma2", {"head_dim": 64}, 1100), ("gemma3_text", {"head_dim": 32}, 45),
    ("qwen3", {"head_dim": 64, "num_attention_heads": 6}, 60), ("gpt2", {"n_embd": 128}, 60),
    ("phi3", PARTIAL_ROTARY, 60),
]  # fmt: skip


@pytest.mark.parametrize(("family", "settings", "length"), sampled(DECODINGS, {0}, software_only=True))
def test_decoding_in_16_bits(device, tmp_path, family, settings, length):
    """The longer prompts pass the length from which several workgroups share a sequence's keys."""
    sizes = {"hidden_size": 128, "intermediate_size": 256, "max_position_embeddings": 4096, "initializer_range": 0.06}
    reference = save_decoder(family, tmp_path, **sizes | settings)
    model = frit.llm.load(tmp_path, dtype=frit.float16)
    prompts = [torch.randint(4, 300, (size,)).tolist() for size in (length, 1, 33)]
    assert_greedy(reference, prompts[0], model.generate(prompts[0], max_new_tokens=12, ignore_eos=True), tie=0.01)
    for prompt, ids in zip(prompts, model.generate_batch(prompts, max_new_tokens=8, ignore_eos=True), strict=True):
        assert_greedy(reference, prompt, ids, tie=0.01)
    with torch.no_grad():
        expected = reference(torch.tensor([prompts[0]])).logits[0]
    np.testing.assert_allclose(model.logits(prompts[0]).numpy(), expected, rtol=0, atol=0.01)


@pytest.mark.parametrize("bits", [16, 4])
def test_cuda_kernels_compile(bits):
    layer, _ = layer_pair(64, 256, bits, torch.bfloat16)
    x = frit.randn(1, 256, dtype=frit.bfloat16)
    compiles(lambda: [layer(frit.nn.functional.rms_norm(x, (256,)))])
