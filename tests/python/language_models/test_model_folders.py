"""A model's folder is read as transformers reads it, or refused by name."""

import json
import shutil

import pytest
import safetensors.torch
import torch
import transformers

import frit
from hub_mock import mock_hub
from support import assert_close
from tiny_models import save_tiny_llama

IDS = list(range(5, 45))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_tiny_llama(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def edit(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def edit_weights(folder, change):
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    change(weights)
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})


def assert_logits(folder):
    with torch.no_grad():
        expected = transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor([IDS])).logits[0]
    assert_close(frit.llm.load(folder, device="cpu").logits(IDS), expected, least_scale=10)


def test_a_stored_head_that_differs_is_not_tied(folder):
    edit_weights(folder, lambda weights: weights.update({"lm_head.weight": weights["model.embed_tokens.weight"] * -2}))
    edit(folder / "config.json", tie_word_embeddings=True)
    assert_logits(folder)


def test_the_first_context_may_stand_outside_the_rotary_section(folder):
    rope = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_theta": 100.0}
    edit(folder / "config.json", rope_scaling={}, rope_parameters=rope, original_max_position_embeddings=16)
    assert_logits(folder)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"is_causal": False}, "is_causal"),
        ({"sliding_window": 8}, "sliding_window"),
        ({"layer_types": ["full_attention", "sliding_attention"]}, "layer_types"),
        ({"attention_bias": True}, "q_proj.bias"),
        ({"num_hidden_layers": 1}, "layers.1."),
    ],
)
def test_settings_that_cannot_be_followed(folder, changes, named):
    edit(folder / "config.json", **changes)
    with pytest.raises(frit.FileError, match=named):
        frit.llm.load(folder, device="cpu")


def test_no_stored_tensor_is_ignored(folder):
    edit_weights(folder, lambda weights: weights.update({"model.layers.0.self_attn.q_norm.weight": torch.ones(16)}))
    with pytest.raises(frit.FileError, match="q_norm"):
        frit.llm.load(folder, device="cpu")


def listed(size):
    return {"added_tokens_decoder": {str(size): {"content": "<new>", "special": False, "lstrip": True}}}


TOKENIZER_FILES = {
    "a listed token": lambda size: {"tokenizer_config.json": listed(size)},
    "a named token": lambda size: {"tokenizer_config.json": {"pad_token": "<new>", "image_token": "<other>"}},
    "extra tokens": lambda size: {"tokenizer_config.json": {"additional_special_tokens": ["<other>", "<new>"]}},
    "the older map": lambda size: {"special_tokens_map.json": {"eos_token": {"content": "<new>", "rstrip": True}}},
    "the map beside a list": lambda size: {
        "special_tokens_map.json": {"eos_token": "<other>"},
        "tokenizer_config.json": listed(size),
    },
    "the older list": lambda size: {"added_tokens.json": {"<other>": size + 1, "<new>": size}},
    "split special tokens": lambda size: {"tokenizer_config.json": {"split_special_tokens": True}},
    "a prefix space": lambda size: {
        "tokenizer_config.json": {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}
    },
    "a flag that tokenizer.json overrules": lambda size: {"tokenizer_config.json": {"add_bos_token": True}},
}


@pytest.mark.parametrize("name", TOKENIZER_FILES)
def test_the_files_beside_tokenizer_json(folder, name):
    edit(folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    for file, changes in TOKENIZER_FILES[name](frit.llm.Tokenizer(folder).vocab_size).items():
        edit(folder / file, **changes)
    ours, theirs = frit.llm.Tokenizer(folder), transformers.AutoTokenizer.from_pretrained(folder)
    ids = theirs.encode(text := "hello <new> world<other><|im_end|>")
    assert ours.encode(text) == ids
    assert ours.decode(ids, skip_special_tokens=True) == theirs.decode(ids, skip_special_tokens=True)


def test_a_chat_ends_at_the_tokenizer_s_end_token(folder):
    model, messages = frit.llm.load(folder, device="cpu"), [{"role": "user", "content": "Hi"}]
    prompt = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    first = model.generate(prompt, max_new_tokens=1)[0]
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    edit(folder / "tokenizer_config.json", eos_token=next(word for word in vocabulary if vocabulary[word] == first))
    model = frit.llm.load(folder, device="cpu")
    assert model.generate(prompt, max_new_tokens=3, is_chat=True) == [first]
    assert len(model.generate(prompt, max_new_tokens=3)) == 3


def test_a_failed_update_leaves_the_cached_model(original, monkeypatch, tmp_path):
    files = {path.name: path.read_bytes() for path in original.iterdir()}
    with mock_hub(monkeypatch, tmp_path, "some/model", files) as hub:
        cached = frit.llm.resolve("some/model")
        hub.commit, hub.failures = "b" * 40, {"generation_config.json": [(500,)] * 9}
        assert frit.llm.resolve("some/model") == cached == frit.llm.resolve("some/model", local_files_only=True)

        hub.commit = cached.name
        (cached / "generation_config.json").unlink()
        with pytest.raises(frit.FileError, match="500"):
            frit.llm.resolve("some/model")
