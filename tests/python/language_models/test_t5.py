"""T5 as a module, and its generation, against transformers."""

import copy
import subprocess

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import frit
from support import assert_close, counting, sampled, to_frit
from tiny_encoders import WORDS, change_config, save_tokenizer
from tiny_media import assert_matches, save_model

IDS = torch.tensor([[5, 7, 29, 5, 9, 2], [8, 29, 2, 1, 1, 1]])
SOURCE = {"input_ids": IDS, "attention_mask": (IDS != 1).long()}
LABELS = {"labels": torch.tensor([[4, 9, 2, -100], [11, 4, 4, 2]])}
TARGET = {"decoder_input_ids": IDS[:, :5], "decoder_attention_mask": SOURCE["attention_mask"][:, :5]}
FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1}
GENERATOR = "T5ForConditionalGeneration"
CASES = [(GENERATOR, {}, LABELS), (GENERATOR, FLAN, LABELS), ("T5Model", {}, TARGET)]
PROMPTS = ["a b c", "z y x w v u t s r q p o n m l k j", "k", "", "e e"]


def save_flan(folder):
    """Its output layer is its own. Returns a function that generates as transformers does."""
    reference = save_model(folder, GENERATOR, 0.4, **FLAN)
    reference.lm_head.weight = torch.nn.Parameter(torch.randn_like(reference.lm_head.weight))
    save_file(
        load_file(folder / "model.safetensors") | {"lm_head.weight": reference.lm_head.weight.data},
        folder / "model.safetensors",
    )
    tokenizer = save_tokenizer(folder)

    def generate(prompt, **options):
        ids = reference.generate(torch.tensor([tokenizer.encode(prompt).ids]), **options)[0, 1:].tolist()
        return tokenizer.decode(ids[:-1] if ids[-1] == 2 else ids)

    return generate


@pytest.mark.parametrize(("architecture", "settings", "inputs"), sampled(CASES, {1}, software_only=True))
def test_results_and_gradients(device, tmp_path, architecture, settings, inputs):
    reference = save_model(tmp_path, architecture, **settings)
    assert_matches(frit.models.load(tmp_path, device=device), reference, SOURCE | inputs, device)


def test_checkpointing_keeps_the_gradients_of_the_encoder_and_the_bias(tmp_path):
    reference, model = save_model(tmp_path, GENERATOR), frit.models.load(tmp_path)
    model.set_gradient_checkpointing(True)
    assert_matches(model, reference, SOURCE | LABELS)


@pytest.mark.parametrize(("buckets", "distance"), [(32, 128), (10, 37)])
def test_every_relative_distance(tmp_path, buckets, distance):
    settings = {"relative_attention_num_buckets": buckets, "relative_attention_max_distance": distance}
    reference = save_model(tmp_path, "T5Model", **settings)
    ids = torch.arange(140)[None] % len(WORDS)
    output = frit.models.load(tmp_path)(to_frit(ids), decoder_input_ids=to_frit(ids))
    assert_close(output.last_hidden_state, reference(ids, decoder_input_ids=ids).last_hidden_state)


def test_the_table_is_one_parameter_even_if_a_file_repeats_it(tmp_path):
    reference = save_model(tmp_path, GENERATOR)
    save_file({name: x.clone() for name, x in reference.state_dict().items()}, tmp_path / "model.safetensors")
    model = copy.deepcopy(frit.models.load(tmp_path))
    assert model.shared.weight is model.lm_head.weight is model.decoder.embed_tokens.weight
    assert_close(model.encoder(to_frit(IDS)).last_hidden_state, reference.encoder(IDS).last_hidden_state)
    assert model.decoder.block[0].layer[1].EncDecAttention.q.out_features == 8


def test_generation(device, tmp_path):
    generate = save_flan(tmp_path)
    expected = [generate(prompt, max_new_tokens=12) for prompt in PROMPTS]
    assert len({len(text) for text in expected}) > 1
    model = frit.models.TextToText(tmp_path, device)
    assert model.generate(PROMPTS, max_new_tokens=12) == expected
    with counting() as grown:
        model.generate(PROMPTS, max_new_tokens=12, ignore_eos=True)
    assert grown.plans_run == 12 and grown.plans_built == 2 and grown.cpu_fallbacks == 0


def test_options_and_the_command(tmp_path):
    generate, model = save_flan(tmp_path), frit.models.TextToText(tmp_path)
    prompt, options = PROMPTS[1], {"max_new_tokens": 20, "repetition_penalty": 3.0}
    assert model.generate(prompt, **options) == [text := generate(prompt, **options)]
    assert model.generate(prompt, **options, stop=text[4:7]) == [text[: text.index(text[4:7])]]
    drawn = [model.generate(prompt, temperature=5, seed=seed, max_new_tokens=9) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    command = ["frit", "generate", tmp_path, "-p", prompt, "-n", "7", "--device", "cpu"]
    assert subprocess.check_output(command, text=True) == generate(prompt, max_new_tokens=7) + "\n"
    with pytest.raises(frit.ValueError, match="prompt 1 has 5002 tokens"):
        model.generate(["a", "a " * 5000])


def test_refusals(tmp_path):
    save_flan(tmp_path)
    model, ids = frit.models.load(tmp_path), to_frit(IDS)
    for inputs, message in [({}, "needs decoder_input_ids"), ({"labels": ids[:1]}, "2 rows, and the decoder 1")]:
        with pytest.raises(frit.ValueError, match=message):
            model(ids, **inputs)
    weights = load_file(tmp_path / "model.safetensors")
    weights["lm_head.weight"][7, 0] = torch.nan
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(frit.Error, match="not finite"):
        frit.models.TextToText(tmp_path).generate("a")
    del weights["lm_head.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    for changes, message in [
        ({"tie_word_embeddings": False}, r"lack lm_head\.weight"),
        ({"dense_act_fn": "mish"}, "mish"),
    ]:
        change_config(tmp_path, **changes)
        with pytest.raises(frit.FileError, match=message):
            frit.models.load(tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_published_models(device, name):
    reference = transformers.T5ForConditionalGeneration.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = ["translate English to German: The house is wonderful.", "translate English to French: I am cold."]
    inputs = dict(tokenizer(prompts, padding=True, return_tensors="pt"))
    labels = reference.generate(**inputs, max_new_tokens=20)[:, 1:].contiguous()
    expected = tokenizer.batch_decode(labels, skip_special_tokens=True)
    assert frit.models.TextToText(name, device).generate(prompts, max_new_tokens=20) == expected
    assert_matches(frit.models.load(name, device=device), reference, inputs | {"labels": labels}, device, "float16")
