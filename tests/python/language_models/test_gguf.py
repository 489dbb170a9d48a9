"""GGUF files, against llama.cpp."""

import json
import pickle
import subprocess
import unicodedata
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
import torch
import transformers
from test_quant import assert_product

import frit
from cuda_support import compiles
from gguf_files import add_tokenizer, finish, last_logits, llama_cpp, requantized, write_gguf
from subword_tokenizers import gemma
from support import assert_equal, counting, sampled, to_frit
from tiny_decoders import DECODERS, save_decoder
from tiny_models import CORPUS, make_tokenizer

PROMPT = CORPUS[0].strip() + " " + CORPUS[2]
FORMS = ["Q4_K", "Q6_K", "Q5_K", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"]
# What llama.cpp cannot be told.
FIXED = {
    "gpt2": {"scale_attn_by_inverse_layer_idx": False},
    "mistral": {"sliding_window": None},
    "mixtral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False},
    "qwen3": {"attention_bias": False},
    "gemma2": {"query_pre_attn_scalar": 16},
    "gemma3_text": {"query_pre_attn_scalar": 16, "num_hidden_layers": 6, "layer_types": None},
    "phi3": {"original_max_position_embeddings": 16},
    "qwen3_moe": {"mlp_only_layers": [], "norm_topk_prob": True, "moe_intermediate_size": 32},
}


def seeded_gguf(family, folder, **changes):
    model = save_decoder(family, folder / "folder", **{"vocab_size": 610} | FIXED.get(family, {}) | changes)
    return write_gguf(model, make_tokenizer("smollm2"), folder / "model.gguf")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A Llama whose rows are whole blocks of the K-quants."""
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1, "initializer_range": 0.05}
    return seeded_gguf("llama", tmp_path_factory.mktemp("gguf"), **sizes)


def assert_logits(path, reference, tolerance):
    ids, expected = last_logits(reference, PROMPT)
    model = frit.llm.load(path, dtype=frit.float32)
    assert model.tokenizer.encode(PROMPT) == ids
    np.testing.assert_allclose(model.logits(ids).numpy()[-1], expected, rtol=0, atol=tolerance)
    return ids, expected


@pytest.mark.parametrize("family", sampled(DECODERS, set(), software_only=True))
def test_each_architecture(device, tmp_path, family):
    path = seeded_gguf(family, tmp_path)
    tolerance = 1e-2 if family.startswith(("gpt2", "gemma")) else 1e-3  # llama.cpp's GELU is a table of float16.
    ids, expected = assert_logits(path, path, tolerance)
    logits = frit.models.load(path)(frit.asarray([ids])).logits
    np.testing.assert_allclose(logits[0, -1].detach().numpy(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "form", sampled(["Q4_K_M", "Q5_K_M", "Q8_0", "Q4_0", "F16", "BF16"], set(), software_only=True)
)
def test_each_kind_of_file(device, wide, form):
    """llama.cpp rounds the inputs of its quantized matmuls to 8 bits, so the close reference has float weights."""
    path = requantized(wide, form)
    _, exact = assert_logits(path, requantized(path, "F32"), 1e-3)
    assert abs(last_logits(path, PROMPT)[1] - exact).max() < 0.1
    before = frit.stats().bytes_in_use
    model = frit.llm.load(path)
    assert frit.stats().bytes_in_use - before < 1.25 * path.stat().st_size and model.vocab_size == 610


@pytest.mark.parametrize("family", sampled(["mixtral", "gpt2", "gemma2"], set(), software_only=True))
def test_quantized_experts_and_transposed_layers(device, tmp_path, family):
    path = requantized(seeded_gguf(family, tmp_path, intermediate_size=64), "Q8_0")
    floats = requantized(path, "F32")
    ids, _ = assert_logits(path, floats, 1e-2)
    results = [frit.llm.load(each, dtype=frit.float32).generate(ids, max_new_tokens=4) for each in (path, floats)]
    assert results[0] == results[1]


def stored_matrix(wide, form):
    """The embedding, whose rows do not fill their last tile, with the values that llama.cpp's package gives it."""
    path = requantized(wide, form, "--pure", "--token-embedding-type", form)
    stored = next(tensor for tensor in gguf.GGUFReader(path).tensors if tensor.name == "token_embd.weight")
    assert stored.tensor_type.name == form
    return frit.models.load(path).lm_head, torch.tensor(gguf.dequantize(stored.data, stored.tensor_type))


@pytest.mark.parametrize("form", sampled(FORMS, {0, 1}, software_only=True))
def test_weights_keep_their_values(device, wide, form):
    layer, expected = stored_matrix(wide, form)
    layer = pickle.loads(pickle.dumps(layer))
    assert_equal(frit.quant.dequantize(pickle.loads(pickle.dumps(layer.weight))), expected)
    with counting() as work:
        for rows, dtype in [
            (1, "float32"),
            (1, "float16"),
            (3, "float16"),
            (45, "float32"),
            (45, "bfloat16"),
            (260, "float16"),
        ]:
            x = torch.randn(rows, 256).to(getattr(torch, dtype))
            assert_product(layer(to_frit(x)), x.double() @ expected.double().T, dtype)
    assert work.cpu_fallbacks == 0


@pytest.mark.parametrize("form", sampled(FORMS, {0}))
def test_cuda_kernels_compile(wide, form):
    layer, _ = stored_matrix(wide, form)
    compiles(lambda: [layer(frit.ones((1, 256))), layer(frit.ones((20, 256), dtype=frit.bfloat16))])
    compiles(lambda: [layer(frit.ones((rows, 256), dtype=frit.bfloat16)) for rows in (1, 100)])


TOKENIZERS = {"gpt-2": "gpt2", "smollm": "smollm2", "qwen2": "qwen2", "llama-bpe": "llama3", "gpt-4o": "llama3"}


@pytest.mark.parametrize("pre", [*TOKENIZERS, "tekken", "dbrx", None])
def test_tokenizers(tmp_path, pre):
    writer = gguf.GGUFWriter(path := tmp_path / "vocabulary", "llama")
    add_tokenizer(writer, make_tokenizer(TOKENIZERS.get(pre, "llama3")) if pre else gemma(), pre)
    finish(writer)
    plain = "".join(CORPUS[:4]) + "".join(" " * count + "HTTPServer's" for count in range(12)) + topics["if"]
    if pre == "tekken":  # llama.cpp cuts words at combining marks, where Mistral's own pattern does not.
        plain = "".join(letter for letter in plain if not unicodedata.category(letter).startswith("M"))
    (tmp_path / "text").write_bytes((text := f"{plain}<|im_end|> a<|im_start|>b<tool_call>").encode())
    expected = llama_cpp("tokenize", "-m", path, "-f", tmp_path / "text", "--ids", "--no-escape", "--log-disable")
    tokenizer = frit.llm.Tokenizer(path)
    assert tokenizer.encode(text) == json.loads(expected)
    assert tokenizer.decode(tokenizer.encode(plain), skip_special_tokens=True) == plain


def test_the_programs_open_a_file_in_parts(wide, tmp_path):
    llama_cpp("gguf-split", "--split-max-tensors", 5, wide, tmp_path / "part")
    first, second = sorted(tmp_path.iterdir())[:2]
    expected = frit.llm.load(wide).chat([{"role": "user", "content": "hello"}], max_new_tokens=4)
    prompt = frit.llm.Tokenizer(wide).apply_chat_template([{"role": "user", "content": "hello"}])
    assert frit.llm.Tokenizer(wide).decode(prompt) == "<|im_start|>user\nhello<|im_end|>\n"
    assert frit.llm.load(first).chat([{"role": "user", "content": "hello"}], max_new_tokens=4) == expected
    assert frit.llm.load(first).eos_token_ids == (0, 2)
    command = ["frit", "generate", "--device", "cpu", "--prompt", "hello", "--max-new-tokens", "4"]
    outputs = [subprocess.run([*command, path], capture_output=True) for path in (wide, first, second)]
    assert outputs[0].stdout == outputs[1].stdout and outputs[0].stdout.strip()
    assert outputs[2].returncode != 0 and b"name the one that ends in -00001-of-" in outputs[2].stderr


def test_files_that_are_refused(wide, tmp_path):
    whole = wide.read_bytes()
    for contents, reason in [
        (whole[:-1000], "ends too early"),
        (whole[:3000], "ends too early"),
        (whole[:4] + b"\1" + whole[5:], "version 1"),
        (whole.replace(b"llama", b"mamba"), "architecture 'mamba'"),
        (whole.replace(b"ffn_gate.", b"ffn_gage."), r"no place for the tensor blk\.0\.ffn_gage"),
        (requantized(wide, "Q2_K").read_bytes(), "has the type Q[23]_K"),
        (b"not a model", "no GGUF file"),
    ]:
        (tmp_path / "bad.gguf").write_bytes(contents)
        for load in (frit.llm.load, frit.models.load):
            with pytest.raises(frit.FileError, match=reason):
                load(tmp_path / "bad.gguf")
    (tmp_path / "bad.gguf").write_bytes(whole.replace(b"smollm", b"falcon"))
    with pytest.raises(frit.FileError, match="pre-tokenizer 'falcon'"):
        frit.llm.Tokenizer(tmp_path / "bad.gguf")
    with pytest.raises(frit.FileError, match="there is no file"):
        frit.llm.load("absent.gguf")


@pytest.mark.sweep
def test_published_weights_in_a_mix_of_types(tmp_path):
    """Most of SmolLM2's rows are no whole blocks of the K-quants, so its Q4_K_M also has Q5_0 and Q8_0."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = (
        kind.from_pretrained(name) for kind in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    whole = write_gguf(model, tokenizer.backend_tokenizer, tmp_path / "smol.gguf", template=tokenizer.chat_template)
    path = requantized(whole, "Q4_K_M")
    assert_logits(path, requantized(path, "F32"), 2e-3)
    assert frit.llm.Tokenizer(path).encode(topics["objects"]) == tokenizer.encode(topics["objects"])
    assert "Paris" in frit.llm.load(path).chat([{"role": "user", "content": "What is the capital of France?"}])
