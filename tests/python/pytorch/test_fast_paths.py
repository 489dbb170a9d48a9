"""Spelled-out attention, repeated heads and 8-bit floats in PyTorch's programs."""

import copy

import pytest
import torch
import transformers

import frit.torch
from attention_spellings import SPELLINGS, attention_kernels, largest_buffer, plans_in
from pytorch_support import assert_same, mlp, seeded
from support import logging, sampled


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelled_out_attention(name):
    def program(place):
        leaves = [seeded(2, 4, length, 8, seed=i).to(place).requires_grad_() for i, length in enumerate(lengths)]
        result = SPELLINGS[name](torch, *leaves, (seeded(2, 1, *lengths[:2]) > -0.3).to(place))
        result.square().sum().backward()
        return [x.cpu() for x in (result.detach(), *(leaf.grad for leaf in leaves))]

    keys = 40 + list(SPELLINGS).index(name)
    lengths = 36, keys, keys
    with logging() as messages:
        assert_same(program("frit"), program("cpu"))
    assert len(attention_kernels(messages)) == 2 and largest_buffer(messages) < 2 * 4 * 36 * keys * 2


@pytest.mark.parametrize(
    ("implementation", "is_compiled"), sampled([("eager", False), ("sdpa", False), ("eager", True)], [0, 1])
)
def test_llama_with_padding_on_the_left(implementation, is_compiled):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=32, num_hidden_layers=1, attn_implementation=implementation, use_cache=False, **sizes
    )
    torch.manual_seed(0)
    original, tokens = transformers.LlamaForCausalLM(config), torch.randint(0, 32, (2, 24))
    mask = (torch.arange(24) >= torch.tensor([[0], [5]])).long()

    def program(place):
        model = copy.deepcopy(original).to(place)
        call = torch.compile(model, backend="frit") if is_compiled and place == "frit" else model
        loss = call(input_ids=tokens.to(place), attention_mask=mask.to(place), labels=tokens.to(place)).loss
        loss.backward()
        return [x.cpu() for x in (loss.detach(), *(parameter.grad for parameter in model.parameters()))]

    with logging() as messages:
        assert_same(program("frit"), program("cpu"), 1e-5)
    passes = attention_kernels(messages)
    assert len(passes) == 2
    assert all("[384, 8, 16, 1]" in line for line in passes)  # The values, as two heads.


@pytest.mark.parametrize(("scales", "is_compiled"), [("tensor", False), ("row", True)])
def test_linear_layers_in_float8(scales, is_compiled):
    def gradients(model, place):
        with torch.autocast(place, torch.bfloat16):
            result = model(seeded(2, 16, 32).to(place))
        assert result.dtype == torch.bfloat16
        result.float().square().sum().backward()
        return torch.cat([parameter.grad.cpu().flatten() for parameter in model.parameters()])

    original = mlp(32, 48, 16, 5)
    model = copy.deepcopy(original).to("frit")
    frit.torch.use_float8(model, scales)
    with logging() as messages:
        ours = gradients(torch.compile(model, backend="frit") if is_compiled else model, "frit")
    expected = gradients(original, "cpu")
    assert (ours - expected).norm() < 0.1 * expected.norm()
    assert any("float8_e4m3fn" in plan for plan in plans_in(messages))
    assert model.state_dict().keys() == original.state_dict().keys()


@pytest.mark.parametrize("by_rows", [False, True])
def test_scaled_mm(by_rows):
    a, b = seeded(16, 32).to(torch.float8_e4m3fn), seeded(48, 32, seed=1).to(torch.float8_e5m2)
    scales = [seeded(*shape).abs() for shape in ([(16, 1), (1, 48)] if by_rows else [(1,), (1,)])]
    bias = seeded(48)
    ours = torch._scaled_mm(a.to("frit"), b.to("frit").T, *(x.to("frit") for x in (*scales, bias)), None, torch.float32)
    assert_same(ours, a.float() @ b.float().T * scales[0] * scales[1] + bias)
