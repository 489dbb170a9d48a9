"""The networks of language models against transformers', in floats and quantized."""

import json
import math
import shutil
import subprocess
from pydoc_data.topics import topics

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from test_quant import assert_product

import frit
from cuda_support import compiles
from quant_reference import by_llama_cpp, fake_quantized
from support import assert_close, counting, is_hardware_gpu, sampled, to_frit
from tiny_models import assert_greedy, save_tiny_llama

PUBLISHED = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}


def llama_sizes(vocabulary, width, inner, layers, heads, key_heads, **more):
    sizes = {"vocab_size": vocabulary, "hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    return sizes | {"num_attention_heads": heads, "num_key_value_heads": key_heads} | more


def llama3_rope(original):
    return {"rope_parameters": LLAMA3_ROPE | {"rope_theta": 5e5, "original_max_position_embeddings": original}}


# A model type, a small configuration with that family's oddities, and a published one.
FAMILIES = {
    "gpt2": (
        "gpt2",
        {"vocab_size": 301, "n_embd": 40, "n_layer": 2, "n_head": 2, "scale_attn_by_inverse_layer_idx": True},
        {},
    ),
    "smollm2": (
        "llama",
        llama_sizes(301, 96, 136, 2, 3, 1, rope_parameters={"rope_type": "linear", "factor": 2.0, "rope_theta": 1e5}),
        llama_sizes(49152, 576, 1536, 30, 9, 3, tie_word_embeddings=True),
    ),
    "llama3": (
        "llama",
        llama_sizes(301, 64, 96, 2, 2, 2, head_dim=128, attention_bias=True, mlp_bias=True, **llama3_rope(64)),
        llama_sizes(128256, 2048, 8192, 16, 32, 8, max_position_embeddings=131072, **llama3_rope(8192)),
    ),
    "qwen2": (
        "qwen2",
        llama_sizes(301, 112, 160, 2, 14, 2, tie_word_embeddings=True),
        llama_sizes(151936, 896, 4864, 24, 14, 2, tie_word_embeddings=True),
    ),
}


def save_seeded(family, folder, real_size=False):
    kind, small, real = FAMILIES[family]
    config = transformers.AutoConfig.for_model(kind, **(real if real_size else small | {"initializer_range": 0.12}))
    with torch.device("cuda" if real_size and torch.cuda.is_available() else "cpu"), torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        for parameter in model.parameters():  # Fresh biases and norms would hide a mistake.
            parameter += 0.1 * torch.randn_like(parameter) * (parameter.ndim == 1)
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def logits_of(reference, ids):
    return reference(torch.tensor([ids], device=reference.device)).logits[0].float().cpu()


def random_ids(length):
    return torch.randint(300, (length,)).tolist()


@torch.no_grad()
def quantize_in_place(reference, bits, group=32, form=None):
    def rounded(weight):
        return by_llama_cpp(weight, form) if form else fake_quantized(weight, bits, group)

    for name, layer in reference.named_modules():
        if isinstance(layer, transformers.Conv1D):
            layer.weight.copy_(rounded(layer.weight.T).T)
        elif isinstance(layer, torch.nn.Linear) and name != "lm_head":
            layer.weight.copy_(rounded(layer.weight))
    for table in {reference.get_input_embeddings().weight, reference.lm_head.weight}:
        stays_float = bits == 8 and reference.config.model_type == "gpt2"
        table.copy_(table.half() if stays_float else fake_quantized(table, 8, group))
    return reference


@pytest.mark.parametrize("family", FAMILIES)
def test_seeded_logits_and_greedy_tokens(family, device, tmp_path):
    """A GPU gets the published sizes too."""
    for real_size in {False, is_hardware_gpu(device)}:
        reference, ids = save_seeded(family, tmp_path / str(real_size), real_size), random_ids(300)
        model = frit.llm.load(tmp_path / str(real_size))
        np.testing.assert_allclose(model.logits(ids).numpy(), logits_of(reference, ids), rtol=0, atol=1e-3)
        assert_greedy(reference.cpu(), ids[:250], model.generate(ids[:250], max_new_tokens=10, ignore_eos=True))


@pytest.mark.parametrize("name", sampled(PUBLISHED, {1}))
def test_published_logits(name, device, request):
    reference = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = frit.llm.load(name, dtype=frit.float32)
    ids = model.tokenizer.encode(topics["objects"])[: 64 if device.type in request.config.sampled_devices else 600]
    ours, theirs = model.logits(ids).numpy(), logits_of(reference, ids).numpy()
    exact = logits_of(reference.double(), ids).numpy()
    assert abs(ours - theirs)[:64].max() < 1e-3
    if device.type == "cpu":
        assert np.median(abs(ours - exact).max(1)) < 1e-4
    # At a few later positions, transformers' own float32 is further than 1e-3 from the exact logits.
    assert np.quantile(abs(ours - theirs).max(1), 0.98) < 1e-3
    assert abs(ours - exact).max() < max(1e-3, 4 * abs(theirs - exact).max())


@pytest.mark.parametrize(("family", "dtype"), [("smollm2", "bfloat16"), ("llama3", "float16"), ("gpt2", "float16")])
def test_16_bits_lose_no_more_than_in_transformers(family, dtype, device, tmp_path):
    reference, ids = save_seeded(family, tmp_path), random_ids(90)
    exact = logits_of(reference, ids)
    theirs = logits_of(type(reference).from_pretrained(tmp_path, dtype=getattr(torch, dtype)), ids)
    ours = torch.tensor(frit.llm.load(tmp_path, dtype=frit.DType[dtype]).logits(ids).numpy())
    assert 0 < (ours - exact).norm() < 1.2 * (theirs - exact).norm()


def test_a_batch_in_16_bits_gives_each_prompt_its_own_tokens(device, tmp_path):
    """Runs of 16 tokens and the rest may take different kernels, and these prompts mix the two in every step."""
    reference, prompts = save_seeded("smollm2", tmp_path), [random_ids(length) for length in (3, 50, 1, 37, 130)]
    model = frit.llm.load(tmp_path, dtype=frit.float16)
    results = model.generate_batch(prompts, max_new_tokens=3, ignore_eos=True, prefill_chunk=96)
    for prompt, ids in zip(prompts, results, strict=True):
        assert_greedy(reference, prompt, ids, tie=0.03)


def test_one_plan_serves_every_position_and_writes_the_cache_in_place(device, tmp_path):
    save_tiny_llama(tmp_path)
    scheduler = frit.llm.Scheduler(frit.llm.load(tmp_path))
    scheduler.add([5] * 1000, max_new_tokens=140, ignore_eos=True)
    for _ in range(6):
        scheduler.step()
    frit.reset_peak_bytes()
    with counting() as steps:
        for _ in range(130):
            assert len(scheduler.step()) == 1
    assert (steps.plans_built, steps.kernels_compiled, steps.cpu_fallbacks) == (0, 0, 0)
    assert steps.kernels_launched <= 130 * 36
    assert steps.peak_bytes < scheduler.stats().cache_bytes // 8  # Half of one layer's keys.


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cuda_kernels_compile(dtype, tmp_path):
    save_seeded("smollm2", tmp_path)
    model = frit.llm.load(tmp_path, dtype=frit.DType[dtype])
    for length in (1, 200):
        compiles(lambda length=length: [model.logits(random_ids(length))])


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [(1, 70, 132, "float32"), (2, 64, 2052, "bfloat16"), (7, 130, 520, "float16"), (4, 4099, 1024, "float32")],
)
def test_linear_layers_on_a_few_rows(device, m, n, k, dtype):
    x, weight, bias = (torch.randn(shape).to(getattr(torch, dtype)) for shape in [(m + 1, k + 4), (n, k), (n,)])
    result = frit.nn.functional.linear(to_frit(x)[1:, 4:], to_frit(weight), to_frit(bias))
    assert_product(result, x[1:, 4:].double() @ weight.double().T + bias.double(), dtype)


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype"),
    [(1, 37, 200, "bfloat16"), (1, 301, 2099, "float16"), (5, 66, 131, "float16"), (70, 300, 512, "bfloat16")],
)
def test_float32_rows_meet_16_bit_weights_without_a_wide_copy(device, m, n, k, dtype):
    x, weight = torch.randn(k, m), torch.randn(n + 1, k).to(getattr(torch, dtype))
    rows, weights = to_frit(x).T, to_frit(weight)[1:]
    frit.synchronize()
    frit.reset_peak_bytes()
    with counting() as grown:
        result = frit.nn.functional.linear(rows, weights)
        assert_close(result, x.T.double() @ weight[1:].double().T)
    assert result.dtype == frit.float32 and (m > 1 or grown.peak_bytes < 2 * n * k)


@pytest.mark.parametrize(("m", "n", "k"), [(32, 1, 128), (45, 70, 131), (130, 300, 1000)])
def test_many_bfloat16_rows_meet_bfloat16_weights_on_the_cpu(m, n, k):
    x, weight, bias = (torch.randn(shape).bfloat16() for shape in [(k, m), (n + 1, k + 3), (n,)])
    rows, weights, biases = (to_frit(each, device="cpu") for each in (x, weight, bias))
    for view in (lambda w: w[1:, 3:], lambda w: w[:1, :k].expand(n, k)):
        expected = x.T.double() @ view(weight).double().T + bias.double()
        result = frit.nn.functional.linear(rows.T, view(weights), biases)
        assert_product(result, expected, "bfloat16")
        assert_product(frit.nn.functional.linear(rows.T, view(weights), biases).sum(1), expected.sum(1), "bfloat16")


def test_stored_16_bit_weights_take_no_more_memory_in_float32(device, tmp_path):
    save_seeded("llama3", tmp_path).bfloat16().save_pretrained(tmp_path)
    reference, ids = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32), random_ids(20)
    before = frit.stats().bytes_in_use
    model = frit.llm.load(tmp_path, dtype=None if device.type == "cuda" else frit.float32)
    assert frit.stats().bytes_in_use - before < 1.5 * (tmp_path / "model.safetensors").stat().st_size
    logits = frit.llm.load(tmp_path, dtype=frit.float32).logits(ids) if device.type == "cuda" else model.logits(ids)
    np.testing.assert_allclose(logits.numpy(), logits_of(reference, ids), rtol=0, atol=1e-3)


@pytest.mark.parametrize(("family", "bits", "group"), [("gpt2", 8, 32), ("smollm2", 4, 32), ("qwen2", 4, 64)])
def test_quantized_models_follow_the_scheme(family, bits, group, device, tmp_path):
    reference, ids = quantize_in_place(save_seeded(family, tmp_path / "in"), bits, group), random_ids(70)
    frit.llm.quantize(tmp_path / "in", tmp_path / "out", bits, group)
    model = frit.llm.load(tmp_path / "out")
    np.testing.assert_allclose(model.logits(ids).numpy(), logits_of(reference, ids), rtol=0, atol=1e-3)
    assert_greedy(reference, ids, model.generate(ids, max_new_tokens=5, ignore_eos=True))


def perplexity(logits_for, windows):
    losses = [torch.nn.functional.cross_entropy(logits_for(ids)[:-1], torch.tensor(ids[1:])) for ids in windows]
    return math.exp(sum(losses) / len(losses))


@pytest.mark.parametrize("name", sampled(PUBLISHED, ()))
def test_published_perplexity(name, tmp_path, request):
    """On the language reference that comes with Python."""
    text = " ".join(word for key in ("objects", "execmodel", "types") for word in topics[key].split())
    tokens = frit.llm.Tokenizer(frit.llm.resolve(name)).encode(text)
    length, count = (1024, 4) if request.config.getoption("full") else (512, 2)
    windows = [tokens[i * length : (i + 1) * length] for i in range(count)]

    def ours(folder):
        model = frit.llm.load(folder)
        return perplexity(lambda ids: torch.tensor(model.logits(ids).numpy()), windows)

    found = {32: ours(name)}
    for bits in (8, 4):
        frit.llm.quantize(name, tmp_path, bits)
        found[bits] = ours(tmp_path)

    def in_pytorch(form=None):
        original = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        reference = quantize_in_place(original, 4, form=form)
        return perplexity(lambda ids: logits_of(reference, ids), windows)

    expected = in_pytorch()
    print(f"{name}: perplexity by bits {found}, and {expected} for 4 bits in PyTorch")
    assert found[8] == pytest.approx(found[32], rel=0.01)
    assert found[4] == pytest.approx(expected, rel=0.01)
    if request.config.getoption("full"):
        peers = {form: in_pytorch(form) for form in ("Q4_0", "Q4_1")}
        print(f"{name}: perplexity with llama.cpp's rounding {peers}")
        assert found[4] < min(peers.values())


def test_frit_quantize_writes_a_whole_model_and_harms_no_other(tmp_path):
    def quantize(source, target, *flags):
        return subprocess.run(["frit", "quantize", source, target, *flags], capture_output=True, text=True)

    source, target = tmp_path / "in", tmp_path / "new" / "out"
    save_tiny_llama(source)
    original = (source / "model.safetensors").read_bytes()
    for bits in (8, 4):
        assert quantize(source, target, "--bits", str(bits)).returncode == 0
        weights = frit.quant.load_weights(target)
        assert (weights["model.layers.0.mlp.up_proj.weight"].bits, weights["lm_head.weight"].bits) == (bits, 8)
    assert frit.safetensors_info(target / "model.safetensors").metadata["frit.quantization.version"] == "1"
    assert frit.llm.load(target).chat([{"role": "user", "content": "hello"}], max_new_tokens=3)
    for arguments, reason in [
        ((source, source), "holds something other than a quantized model"),
        ((target, tmp_path / "again"), "is quantized already"),
        ((source, tmp_path / "again", "--bits", "3"), "--bits"),
    ]:
        done = quantize(*arguments)
        assert done.returncode != 0 and reason in done.stderr
    assert (source / "model.safetensors").read_bytes() == original and not (tmp_path / "again").exists()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "bert"}, 'model_type is "bert"; frit generates with gpt2, llama'),
        ({"rope_parameters": {"rope_type": "dynamic"}}, 'rope_type is "dynamic"'),
        ({"quantization_config": {"bits": 4}}, "another library has quantized"),
        ({"hidden_size": "32"}, "hidden_size is .*must be a whole number"),
        ({"intermediate_size": 65}, r"gate_proj\.weight has shape \[64, 32\], and config\.json asks for \[65, 32\]"),
        ({"num_hidden_layers": 1 << 10}, r"the weights lack model\.layers\.2\."),
        ({"num_key_value_heads": 3}, "must divide"),
    ],
)
def test_a_configuration_that_does_not_fit_is_named(tmp_path, changes, reason):
    save_tiny_llama(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    with pytest.raises(frit.FileError, match=reason):
        frit.llm.load(tmp_path)


def test_a_loaded_model_outlives_its_files(tmp_path):
    reference = save_tiny_llama(tmp_path / "model")
    model = frit.llm.load(tmp_path / "model")
    (tmp_path / "model" / "model.safetensors").write_bytes(safetensors.torch.save({"x": torch.ones(1)}))
    shutil.rmtree(tmp_path / "model")
    assert_greedy(reference, [5, 6], model.generate([5, 6], max_new_tokens=4, ignore_eos=True))
