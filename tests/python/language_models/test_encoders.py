"""`frit.models.load` and the text encoders, against transformers."""

import copy
import pickle

import pytest
import torch
from safetensors.torch import load_file, save_file

import frit
from frit import nn
from support import assert_close, assert_equal, counting, sampled, to_frit
from tiny_encoders import change_config, save_encoder

FAMILIES = ["Bert", "Roberta", "XLMRoberta", "DistilBert", "MPNet"]
TASKS = ["Model", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering"]


def batch(length=7):
    """Three rows: a full one, and two with padding."""
    generator = torch.Generator().manual_seed(1)
    mask = (torch.arange(length) < torch.tensor([[length], [length - 2], [2]])).long()
    ids = torch.randint(2, 30, (3, length), generator=generator)
    return {"input_ids": ids.where(mask == 1, 1), "attention_mask": mask}


def targets(task, inputs):
    if task == "ForQuestionAnswering":  # The last start lies beyond the row.
        return {"start_positions": torch.tensor([1, 0, 99]), "end_positions": torch.tensor([4, 2, 1])}
    if task == "ForTokenClassification":
        return {"labels": (inputs["input_ids"] % 3).where(inputs["attention_mask"] == 1, -100)}
    return {"labels": torch.tensor([2, 0, 1])} if task == "ForSequenceClassification" else {}


def moved(inputs, device="cpu"):
    return {name: to_frit(value, device=device) for name, value in inputs.items()}


def assert_same_results(model, reference, inputs, device="cpu"):
    ours, theirs = model(**moved(inputs, device)), reference(**inputs)
    assert ours._fields == tuple(theirs.keys())
    for actual, expected in zip(ours, theirs.to_tuple(), strict=True):
        assert_close(actual, expected)
    return ours, theirs


def assert_same_gradients(model, reference, inputs, device="cpu"):
    for output in assert_same_results(model, reference, inputs, device):
        sum((value * value).mean() for value in output[:]).backward()
    expected = {name: parameter.grad for name, parameter in reference.named_parameters()}
    actual = {name: parameter.grad for name, parameter in model.named_parameters()}
    assert actual.keys() == expected.keys()
    # A key's bias has no gradient but for rounding, so all are measured against the largest.
    scale = max(float(gradient.abs().max()) for gradient in expected.values())
    for name, gradient in expected.items():
        assert_close(actual[name], gradient, least_scale=scale)


@pytest.mark.parametrize(
    ("family", "task"), sampled([(family, task) for family in FAMILIES for task in TASKS], {17}, software_only=True)
)
def test_results_and_gradients(device, tmp_path, family, task):
    reference = save_encoder(tmp_path, family + task, num_labels=2 if task == "ForQuestionAnswering" else 3)
    model = frit.models.load(tmp_path, device=device)
    assert type(model).__name__ == family + task and not any(module.training for module in model.modules())
    inputs = batch()
    if family == "Bert":
        inputs["token_type_ids"] = inputs["input_ids"] % 2
    assert_same_gradients(model, reference, inputs | targets(task, inputs), device)


@pytest.mark.parametrize(
    ("settings", "labels"),
    [
        ({"num_labels": 1}, [0.5, -1.0, 2.0]),
        ({"hidden_act": "gelu_new"}, [[1.0, 0.0], [1.0, 1.0], [0.0, 0.0]]),
        ({"problem_type": "regression", "hidden_act": "relu"}, [[1.0, 3.0], [-1.0, 1.0], [0.0, 0.5]]),
    ],
)
def test_regression_and_several_labels(tmp_path, settings, labels):
    reference = save_encoder(tmp_path, "BertForSequenceClassification", **settings)
    assert_same_results(frit.models.load(tmp_path), reference, batch() | {"labels": torch.tensor(labels)})


def test_every_relative_distance_and_given_positions(tmp_path):
    reference = save_encoder(tmp_path, "MPNetModel")
    model = frit.models.load(tmp_path)
    assert_same_results(model, reference, {"input_ids": batch(138)["input_ids"][:1]})
    assert_same_results(model, reference, batch() | {"position_ids": torch.arange(20, 6, -2)[None]})


def test_old_files_and_shards(tmp_path):
    reference = save_encoder(tmp_path, "BertForTokenClassification")
    reference.save_pretrained(tmp_path / "shards", max_shard_size=8000)
    assert_same_results(frit.models.load(tmp_path / "shards"), reference, batch())
    old = {
        name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): value
        for name, value in reference.state_dict().items()
    }
    old |= {"bert.embeddings.position_ids": torch.arange(140)[None], "bert.pooler.dense.bias": torch.ones(16)}
    (tmp_path / "model.safetensors").unlink()
    torch.save(old, tmp_path / "pytorch_model.bin")
    assert_same_results(frit.models.load(tmp_path), reference, batch())


def test_a_new_head_trains(tmp_path):
    reference = save_encoder(tmp_path, "BertForMaskedLM")
    with pytest.raises(frit.FileError, match=r"'BertForMaskedLM'.*BertModel, BertForSequenceClassification"):
        frit.models.load(tmp_path)
    base = frit.models.load(tmp_path, architecture="AutoModel")
    assert assert_same_results(base, reference.bert, batch())[0].pooler_output is None

    model = frit.models.load(tmp_path, architecture="AutoModelForSequenceClassification", num_labels=3)
    assert_equal(model.bert.embeddings.LayerNorm.bias, reference.bert.embeddings.LayerNorm.bias)
    inputs = moved(batch() | {"labels": torch.tensor([2, 0, 1])})
    assert model(**inputs).loss.item() == pytest.approx(1.0986, abs=0.02)
    model.train()
    assert model(**inputs).loss.item() != model(**inputs).loss.item()
    optimizer = frit.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(40):
        optimizer.zero_grad()
        model(**inputs).loss.backward()
        optimizer.step()
    assert model.eval()(**inputs).logits.argmax(-1).tolist() == [2, 0, 1]


def test_loading_draws_no_weights_that_it_replaces(tmp_path):
    save_encoder(tmp_path, "BertModel")
    with counting() as grown:
        model = frit.models.load(tmp_path)
        frit.eval(*model.parameters())
    assert grown.kernels_launched == 0
    narrow = frit.models.load(tmp_path, dtype=frit.bfloat16)
    assert narrow(**moved(batch())).last_hidden_state.dtype == frit.bfloat16


def test_a_model_is_an_ordinary_module(tmp_path):
    reference = save_encoder(tmp_path, "BertForSequenceClassification")
    model = frit.models.load(tmp_path)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same_results(twin, reference, batch())
    shapes = {layer.name: layer.output_shape for layer in nn.summary(model, **moved(batch())).layers}
    assert shapes["bert.encoder.layer.1.intermediate.dense"] == (3, 7, 24)
    compiled = frit.compile(model)
    assert_same_results(compiled, reference, batch())

    seen = []
    for library, net in ((nn, model), (torch.nn, reference)):
        layers = net.bert.encoder.layer
        layers[0].attention.self.query = library.Sequential(layers[0].attention.self.query, library.Tanh())
        layers[0].register_forward_hook(lambda module, inputs, output: output * 2)
        net.bert.register_forward_hook(lambda module, inputs, output: seen.append(output.pooler_output))
        del layers[1]
    assert_same_gradients(model, reference, batch())
    assert_close(*seen)
    assert_same_results(compiled, reference, batch())
    with pytest.warns(UserWarning, match="never called"):
        model.bert.encoder.register_forward_hook(print)

    for module in model.train().modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
    assert_same_results(model, reference, batch())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["AlbertModel"], "model_type": "albert"}, "'AlbertModel' of the model_type 'albert'"),
        ({"position_embedding_type": "relative_key"}, 'position_embedding_type is "relative_key"'),
        ({"hidden_act": "mish"}, 'hidden_act is "mish"'),
        ({"is_decoder": True}, "is_decoder is true"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map is"),
        ({"num_attention_heads": 3}, "num_attention_heads is 3"),
        ({"hidden_size": "16"}, "hidden_size .* whole number"),
        ({"num_hidden_layers": 3}, r"lack bert\.encoder\.layer\.2"),
        ({"num_hidden_layers": 1}, r"have bert\.encoder\.layer\.1.* no place"),
        ({"intermediate_size": 8}, r"has shape \[24, 16\]"),
    ],
)
def test_what_cannot_run_is_refused_by_name(tmp_path, changes, message):
    save_encoder(tmp_path, "BertForTokenClassification")
    change_config(tmp_path, **changes)
    with pytest.raises(frit.FileError, match=message):
        frit.models.load(tmp_path)


def test_bad_arguments_and_a_lost_head(tmp_path):
    save_encoder(tmp_path, "RobertaForTokenClassification")
    model, inputs = frit.models.load(tmp_path), moved(batch())
    ids = inputs["input_ids"]
    for call, error, message in [
        (lambda: model(), frit.ValueError, "needs input_ids"),
        (lambda: model(ids[0]), frit.ValueError, r"\[batch, length\]"),
        (lambda: model(ids, ids[:, :3]), frit.ValueError, "attention_mask is"),
        (lambda: model(**moved(batch(139))), frit.ValueError, "longer than the model's 138"),
        (lambda: model(ids, start_positions=ids), frit.ValueError, "takes labels"),
        (lambda: model.roberta(ids, labels=ids), frit.ValueError, "has no head"),
        (lambda: model(ids, output_attentions=True), TypeError, "output_attentions"),
    ]:
        with pytest.raises(error, match=message):
            call()
    weights = load_file(tmp_path / "model.safetensors")
    del weights["classifier.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(frit.FileError, match=r"lack classifier\.bias"):
        frit.models.load(tmp_path)
