"""LoRA adapters, and PEFT's files in both directions."""

import json
import subprocess

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import frit
from support import assert_close
from tiny_encoders import save_encoder, save_modules, save_tokenizer
from tiny_models import assert_greedy, save_tiny_llama

IDS = [[0, 7, 9, 12, 5, 2], [0, 21, 4, 4, 29, 2]]
CLASSIFIER = transformers.AutoModelForSequenceClassification


def peft_adapter(base, folder, kind, settings, **loading):
    """Saves an adapter whose every tensor differs from its start, and returns PEFT's model."""
    model = peft.get_peft_model(kind.from_pretrained(base, **loading), peft.LoraConfig(**settings))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return model.eval()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_tiny_llama(folder)
    return folder


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    save_encoder(folder, "BertModel")
    save_tokenizer(folder)
    return folder


def logits_of(model):
    return model(torch.tensor(IDS) if isinstance(model, torch.nn.Module) else frit.asarray(IDS)).logits


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": "all-linear", "lora_alpha": 5},
        {"target_modules": r".*\.1\..*[qv]_proj", "use_rslora": True, "rank_pattern": {"q_proj": 3}},
        {"target_modules": ["up_proj", "lm_head"], "modules_to_save": ["norm", "embed_tokens"]},
    ],
)
@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_a_language_models_adapter_opens(llama, tmp_path, settings):
    theirs = peft_adapter(llama, tmp_path, transformers.AutoModelForCausalLM, settings | {"task_type": "CAUSAL_LM"})
    assert_close(logits_of(frit.models.load(tmp_path)), logits_of(theirs), least_scale=30)
    generated = frit.llm.load(tmp_path).generate(IDS[0], max_new_tokens=5, temperature=0, ignore_eos=True)
    assert_greedy(theirs, IDS[0], generated)


@pytest.mark.parametrize("family", ["Bert", "Roberta", "DistilBert"])
def test_a_classifiers_adapter_goes_both_ways(tmp_path, family):
    base, first, second = (tmp_path / name for name in ("base", "first", "second"))
    save_encoder(base, f"{family}Model")
    saved = ["pre_classifier"] if family == "DistilBert" else None
    settings = {"task_type": "SEQ_CLS", "target_modules": "all-linear", "modules_to_save": saved}
    theirs = peft_adapter(base, first, CLASSIFIER, settings, num_labels=3)
    assert_close(logits_of(frit.models.load(first)), logits_of(theirs), least_scale=3)

    model = frit.models.load(base, architecture="AutoModelForSequenceClassification", num_labels=3)
    adapter = frit.models.Adapter(model, rank=3)
    with frit.no_grad():
        for parameter in adapter.parameters():
            parameter += 0.1 * frit.randn(*parameter.shape)
    adapter.save(second, base)
    theirs = peft.AutoPeftModelForSequenceClassification.from_pretrained(second, num_labels=3)
    assert_close(logits_of(model), logits_of(theirs), least_scale=3)
    assert_close(logits_of(frit.models.load(second)), logits_of(theirs), least_scale=3)


@pytest.mark.sweep(software_only=True)
def test_gradients_are_those_of_peft(llama, tmp_path, device):
    settings = {"task_type": "CAUSAL_LM", "target_modules": "all-linear", "modules_to_save": ["norm"], "r": 4}
    theirs = peft_adapter(llama, tmp_path, transformers.AutoModelForCausalLM, settings)
    theirs(torch.tensor(IDS), labels=torch.tensor(IDS)).loss.backward()
    expected = {
        name.removeprefix("base_model.model.").replace(".modules_to_save", "").replace(".default", ""): parameter.grad
        for name, parameter in theirs.named_parameters()
        if parameter.requires_grad
    }
    model = frit.models.load(llama)
    adapter = frit.models.Adapter.load(model, tmp_path)
    model(frit.asarray(IDS), labels=frit.asarray(IDS)).loss.backward()
    assert dict(adapter.named_parameters()).keys() == expected.keys()
    for name, parameter in adapter.named_parameters():
        assert_close(parameter.grad, expected[name], least_scale=10 * float(expected[name].abs().max()))
    trained = {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert "model.norm.weight" in trained and trained == {name for name in expected if "lora_" not in name}


def test_a_quantized_model_takes_an_adapter(llama, tmp_path):
    frit.llm.quantize(llama, tmp_path / "base", bits=4)
    model = frit.models.load(tmp_path / "base")
    with pytest.raises(frit.ValueError, match="is quantized, so it cannot be trained"):
        frit.models.Adapter(model, modules_to_save="lm_head")
    adapter, before = frit.models.Adapter(model), logits_of(model)
    optimizer = frit.optim.AdamW(adapter.parameters(), lr=0.01)
    model(frit.asarray(IDS), labels=frit.asarray(IDS)).loss.backward()
    optimizer.step()
    adapter.save(tmp_path / "adapter", tmp_path / "base")
    assert abs(logits_of(model) - before).max() > 0.1
    np.testing.assert_allclose(
        logits_of(frit.models.load(tmp_path / "adapter")).numpy(), logits_of(model).numpy(), atol=2e-3
    )


def test_trained_biases_go_back_to_peft(bert, tmp_path):
    settings = {"task_type": "SEQ_CLS", "bias": "all"}
    theirs = peft_adapter(bert, tmp_path / "first", CLASSIFIER, settings)
    model = frit.models.load(bert, architecture="AutoModelForSequenceClassification")
    frit.models.Adapter.load(model, tmp_path / "first").save(tmp_path / "second", bert)
    again = peft.AutoPeftModelForSequenceClassification.from_pretrained(tmp_path / "second")
    torch.testing.assert_close(logits_of(again), logits_of(theirs))


def test_dropout_follows_the_models_mode(llama):
    model = frit.models.load(llama)
    before = logits_of(model).numpy()
    adapter = frit.models.Adapter(model, dropout=0.5)
    np.testing.assert_allclose(logits_of(model).numpy(), before, atol=1e-5)
    with frit.no_grad():
        for parameter in adapter.parameters():
            parameter += 0.1
    assert logits_of(model).tolist() == logits_of(model).tolist()
    assert logits_of(model.train()).tolist() != logits_of(model).tolist()


def test_an_embedder_follows_the_base_models_pooling(tmp_path):
    save_encoder(tmp_path / "base", "BertModel")
    tokenizer = save_tokenizer(tmp_path / "base")
    save_modules(tmp_path / "base", {"pooling_mode": "cls"})
    settings = {"task_type": "FEATURE_EXTRACTION", "bias": "all"}
    theirs = peft_adapter(tmp_path / "base", tmp_path / "adapter", transformers.AutoModel, settings)
    expected = theirs(torch.tensor([tokenizer.encode("a b c").ids])).last_hidden_state[0, 0]
    printed = subprocess.check_output(["frit", "embed", tmp_path / "adapter", "a b c", "--device", "cpu"])
    np.testing.assert_allclose(json.loads(printed), expected.detach().numpy(), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("use_dora", True),
        ("peft_type", "IA3"),
        ("alpha_pattern", {"query": 2}),
        ("init_lora_weights", "pissa"),
        ("lora_bias", True),
        ("target_parameters", ["experts.up"]),
        ("a_later_setting", 1),
        ("base_model_name_or_path", "./moved"),
    ],
)
def test_settings_are_refused_by_name(bert, tmp_path, name, value):
    frit.models.Adapter(frit.models.load(bert)).save(tmp_path, bert)
    path = tmp_path / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {name: value}))
    with pytest.raises(frit.FileError, match=f"adapter_config.json': {name} is "):
        frit.models.load(tmp_path)


def test_tensors_that_do_not_fit_are_refused(bert, tmp_path):
    model = frit.models.load(bert, architecture="AutoModelForSequenceClassification")
    frit.models.Adapter(model, target_modules="query").save(tmp_path, bert)
    path = tmp_path / "adapter_model.safetensors"
    whole = {name: value.clone() for name, value in load_file(path).items()}
    query = "base_model.model.bert.encoder.layer.0.attention.self.query"
    changes = {
        "needs two matrices": {f"{query}.lora_B.weight": None},
        "does not fit its base model": {f"{query}.lora_A.weight": torch.zeros(16, 5)},
        "lora_embedding_A": {"base_model.model.bert.embeddings.word_embeddings.lora_embedding_A": torch.zeros(2, 30)},
        "lacks classifier.bias": {"base_model.model.classifier.bias": None},
    }
    for message, change in changes.items():
        save_file({name: value for name, value in (whole | change).items() if value is not None}, path)
        with pytest.raises(frit.FileError, match=message):
            frit.models.load(tmp_path)


def test_bad_options_change_nothing(llama):
    model = frit.models.load(llama)
    for options, message in [
        ({"target_modules": ["q_proj", "proj"]}, "no linear layer 'proj' to adapt; it has down_proj, "),
        ({"modules_to_save": "head"}, "no module 'head'"),
        ({"rank": 0}, "rank"),
        ({"dropout": 1}, "dropout"),
    ]:
        with pytest.raises(frit.ValueError, match=message):
            frit.models.Adapter(model, **options)
    assert all(parameter.requires_grad for parameter in model.parameters())
