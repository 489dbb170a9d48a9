"""The decoders of `frit.models`, against transformers."""

import copy
import json
import pickle

import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
import transformers

import frit
from cuda_support import compiles
from frit import nn
from quant_reference import fake_quantized
from support import assert_close, assert_equal, counting, sampled, to_frit
from tiny_decoders import DECODERS, save_decoder
from tiny_encoders import change_config
from tiny_models import assert_greedy


def padded(length=45):
    mask = (torch.arange(length) < torch.tensor([[length], [length - 4]])).long()
    ids = torch.randint(4, 300, (2, length), generator=torch.Generator().manual_seed(1))
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.where(mask == 1, -100)}


def packed():
    positions = torch.cat([torch.arange(length) for length in (5, 80, 1, 14)])[None]
    ids = padded(100)["input_ids"]
    return {"input_ids": ids, "position_ids": positions, "labels": ids.where(positions > 0, -100)}


def moved(inputs):
    return {name: to_frit(value) for name, value in inputs.items()}


def assert_same_step(model, reference, inputs, is_quantized=False):
    """Compares the logits, the loss, and the gradients of what trains."""
    slack = 20 if is_quantized else 1  # The CPU rounds the inputs of a quantized matmul to 16 bits.
    ours, theirs = model(**moved(inputs)), reference(**inputs, use_cache=False)
    assert ours._fields == ("loss", "logits")
    for output in (ours, theirs):
        output.loss.backward()
    assert_close(ours.logits, theirs.logits, least_scale=5 * slack)
    assert_close(ours.loss, theirs.loss, least_scale=slack)
    expected = {name: value.grad for name, value in reference.named_parameters() if value.requires_grad}
    actual = {name: value.grad for name, value in model.named_parameters() if value.requires_grad}
    assert actual.keys() == expected.keys()
    scale = max(float(gradient.abs().max()) for gradient in expected.values())
    for name, gradient in expected.items():
        assert_close(actual[name], gradient, least_scale=scale * slack)


@pytest.mark.parametrize("family", sampled(DECODERS, set(), software_only=True))
def test_logits_and_gradients(device, tmp_path, family):
    reference = save_decoder(family, tmp_path)
    model = frit.models.load(tmp_path)
    assert type(model).__name__ == type(reference).__name__
    assert model.state_dict().keys() == reference.state_dict().keys()
    assert_same_step(model, reference, padded())


@pytest.mark.parametrize("family", sampled(["gpt2", "gemma2", "phi3", "qwen3_moe"], set(), software_only=True))
def test_packed_sequences_with_checkpoints(device, tmp_path, family):
    reference, model = save_decoder(family, tmp_path), frit.models.load(tmp_path)
    calls = []
    layers = model.transformer.h if family == "gpt2" else model.model.layers
    layers[1].register_forward_pre_hook(lambda *_: calls.append(1))
    model.set_gradient_checkpointing(True)
    assert_same_step(model, reference, packed())
    assert len(calls) == 2


@pytest.mark.parametrize("family", sampled(DECODERS, {5}, software_only=True))
def test_generation_from_the_cache(device, tmp_path, family):
    """The prompts end on both sides of Phi-3's first context, and the windows start anywhere within a page."""
    reference, model = save_decoder(family, tmp_path), frit.llm.load(tmp_path)
    prompts = [padded(length)["input_ids"][0].tolist() for length in (150, 69, 7)]
    with torch.no_grad():
        expected = reference(torch.tensor(prompts[:1])).logits[0]
    np.testing.assert_allclose(model.logits(prompts[0]).numpy(), expected, rtol=0, atol=1e-3)
    results = model.generate_batch(prompts, max_new_tokens=6, ignore_eos=True, prefill_chunk=64)
    for prompt, ids in zip(prompts, results, strict=True):
        for known in range(len(ids)):  # With LongRoPE, later tokens change the logits of earlier ones.
            assert_greedy(reference, prompt + ids[:known], ids[known : known + 1])


@torch.no_grad()
def quantize_blocks(reference, bits):
    """Rounds and freezes what `bits` does."""
    for name, parameter in reference.named_parameters():
        layer = name.split(".")[-2]
        if layer.startswith("c_") or layer.endswith("_proj") or layer == "experts":
            parameter.requires_grad_(False)
            if parameter.ndim > 1:
                rows = parameter.T if layer.startswith("c_") else parameter.flatten(0, -2)
                rows.copy_(fake_quantized(rows, bits, 32))
    return reference


@pytest.mark.parametrize(("family", "bits"), sampled([("gpt2", 8), ("mixtral", 4)], set(), software_only=True))
def test_frozen_quantized_weights(device, tmp_path, family, bits):
    reference = quantize_blocks(save_decoder(family, tmp_path), bits)
    model = frit.models.load(tmp_path, "cpu", bits=bits).to(
        device
    )  # Devices may break a tie between scales differently.
    assert_same_step(model, reference, padded(9), is_quantized=True)


@pytest.mark.parametrize("family", sampled(["llama", "gemma3_text", "phi3", "qwen3_moe"], set(), software_only=True))
def test_the_result_of_frit_quantize(device, tmp_path, family):
    reference, ids = quantize_blocks(save_decoder(family, tmp_path / "in"), 4), padded(20)["input_ids"][0].tolist()
    for table in {reference.get_input_embeddings().weight, reference.lm_head.weight}:
        table.requires_grad_(False).copy_(fake_quantized(table, 8, 32))
    frit.llm.quantize(tmp_path / "in", tmp_path / "out", 4)
    assert_greedy(reference, ids, frit.llm.load(tmp_path / "out").generate(ids, max_new_tokens=5, ignore_eos=True))
    assert_same_step(frit.models.load(tmp_path / "out"), reference, padded(9), is_quantized=True)


def test_layers_can_be_replaced_and_ties_survive_copies(tmp_path):
    reference, model = save_decoder("llama", tmp_path), frit.models.load(tmp_path)
    for copied in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert copied.lm_head.weight is copied.model.embed_tokens.weight
    for own, library in ((copied, nn), (reference, torch.nn)):
        attention = own.model.layers[1].self_attn
        attention.q_proj = library.Sequential(attention.q_proj, library.Tanh())
    assert_same_step(copied, reference, padded())
    with pytest.raises(frit.ValueError, match="needs the `context`"):
        model.model.layers[0](frit.zeros((1, 2, 32)))


@pytest.mark.parametrize("family", ["gpt2", "gemma3_text", "mixtral"])
def test_base_models_and_saved_state_dicts(tmp_path, family):
    reference, ids = save_decoder(family, tmp_path), padded()["input_ids"]
    frit.save(frit.models.load(tmp_path).state_dict(), tmp_path / "model.safetensors")
    assert safetensors.torch.load_file(tmp_path / "model.safetensors").keys() == reference.state_dict().keys()
    base = frit.models.load(tmp_path, architecture="AutoModel")
    assert type(base).__name__ == type(reference.base_model).__name__
    assert_close(base(to_frit(ids)).last_hidden_state, reference.base_model(ids).last_hidden_state, least_scale=5)


@pytest.mark.parametrize(
    ("family", "older"),
    [
        ("gemma3_text", {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_theta": 1000.0,
                         "rope_local_base_freq": 50.0, "sliding_window_pattern": 2}),
        ("phi3", {"rope_scaling": {"type": "su", "short_factor": [1, 1.5, 2], "long_factor": [2, 5, 9]},
                  "rope_theta": 100, "partial_rotary_factor": 0.75, "auto_map": {"AutoConfig": "a.B"}}),
        ("qwen2", {"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 64},
                   "rope_theta": 100}),
    ],
)  # fmt: skip
def test_configs_as_they_were_published(tmp_path, family, older):
    reference = save_decoder(family, tmp_path)
    change_config(tmp_path, rope_parameters=None, layer_types=None, **older)
    assert_same_step(frit.models.load(tmp_path), reference, padded())


@pytest.mark.parametrize(
    ("family", "changes", "named"),
    [
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "rope_type"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("phi3", {"partial_rotary_factor": 1.0, "rope_scaling": {"type": "longrope"}}, "short_factor"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("mistral", {"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ("mixtral", {"num_experts_per_tok": 5}, "num_experts_per_tok"),
    ],
)
def test_settings_that_are_refused(tmp_path, family, changes, named):
    save_decoder(family, tmp_path)
    change_config(tmp_path, **changes)
    for load in (frit.models.load, frit.llm.load):
        with pytest.raises(frit.FileError, match=named):
            load(tmp_path)


@pytest.mark.parametrize("family", sampled(["gpt2", "mixtral"], set(), software_only=True))
def test_a_training_step_is_one_plan(device, tmp_path, family):
    save_decoder(family, tmp_path)
    model, inputs = frit.models.load(tmp_path).train(), moved(packed())
    optimizer, losses = frit.optim.AdamW(model.parameters(), lr=1e-2), []
    for _ in range(4):
        with counting() as step:
            optimizer.zero_grad()
            losses.append(model(**inputs).loss)
            losses[-1].backward()
            optimizer.step()
    assert (step.plans_run, step.plans_built, step.cpu_fallbacks) == (1, 0, 0) and losses[-1].item() < losses[0].item()


def test_the_text_model_of_a_gemma_with_images(tmp_path):
    text = save_decoder("gemma3_text", tmp_path / "text").config
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    reference = transformers.Gemma3ForConditionalGeneration(
        transformers.Gemma3Config(text_config=text, vision_config=vision)
    )
    reference.eval().save_pretrained(tmp_path)
    ids = padded()["input_ids"][:1]
    model = frit.models.load(tmp_path, architecture="Gemma3ForCausalLM")
    for logits in (model(to_frit(ids)).logits[0], frit.llm.load(tmp_path).logits(ids[0].tolist())):
        assert_close(logits, reference(ids).logits[0], least_scale=5)


@pytest.mark.parametrize("family", sampled(DECODERS, {5, 8}))
def test_export(tmp_path, family):
    reference, model = save_decoder(family, tmp_path), frit.models.load(tmp_path)
    ids = padded()["input_ids"]
    frit.onnx.export(
        lambda x: model(x).logits,
        (to_frit(ids + 1),),
        tmp_path / "model.onnx",
        dynamic_batch=not hasattr(reference, "num_experts"),
    )
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (logits,) = session.run(None, {session.get_inputs()[0].name: ids.numpy()})
    assert_close(frit.asarray(logits), reference(ids).logits, least_scale=5)


@pytest.mark.parametrize("family", sampled(["gemma2", "gemma3_text", "mixtral"], set(), software_only=True))
def test_generation_in_16_bits(device, tmp_path, family):
    """Heads of 32 and long prompts take the tensor cores' kernel."""
    reference, ids = save_decoder(family, tmp_path, head_dim=32, initializer_range=0.1), padded(150)["input_ids"][:1]
    with torch.no_grad():
        exact = reference(ids).logits[0]
        theirs = reference.half()(ids).logits[0]
    ours = torch.tensor(frit.llm.load(tmp_path, dtype=frit.float16).logits(ids[0].tolist()).numpy())
    # By the median, since rounding may change a token's experts.
    assert 0 < (ours - exact).norm(dim=1).median() < 1.5 * (theirs - exact).norm(dim=1).median()
    assert family == "mixtral" or (ours - exact).abs().max() < 3 * (theirs - exact).abs().max()


def test_cuda_kernels_compile(tmp_path):
    save_decoder("gemma2", tmp_path, head_dim=32, num_hidden_layers=1)
    model = frit.llm.load(tmp_path, dtype=frit.bfloat16)
    compiles(lambda: [model.logits([5] * 64)])


def test_loading_draws_no_random_numbers(tmp_path):
    save_decoder("gpt2", tmp_path)
    frit.manual_seed(1)
    expected = frit.rand(3)
    frit.manual_seed(1)
    frit.llm.load(tmp_path)
    assert_equal(frit.rand(3), expected)


def test_a_created_model_has_random_weights_and_transformers_keys(tmp_path):
    reference = save_decoder("llama", tmp_path, tie_word_embeddings=True)
    model = frit.models.create(json.loads((tmp_path / "config.json").read_text()))
    assert model.training and model.lm_head.weight is model.model.embed_tokens.weight
    assert model.state_dict().keys() == reference.state_dict().keys()
    assert frit.std(model.lm_head.weight).item() == pytest.approx(reference.config.initializer_range, rel=0.1)
    with pytest.raises(frit.Error, match="mamba"):
        frit.models.create({"model_type": "mamba"})
