"""Embedding and classifying texts, in Python and on the command line."""

import json
import random
import subprocess

import numpy as np
import pytest
import torch
import transformers
from torch.nn.functional import normalize

import frit
from hub_mock import mock_hub
from support import assert_close, counting
from tiny_encoders import WORDS, save_encoder, save_modules, save_tokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
POOLINGS = {
    "cls_token": lambda states: states[0],
    "max_tokens": lambda states: states.amax(0),
    "mean_tokens": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean_tokens": lambda states: torch.tensor(np.average(states, 0, range(1, len(states) + 1))).float(),
    "lasttoken": lambda states: states[-1],
}


def texts_of(count, longest):
    draw = random.Random(0)
    return [" ".join(draw.choices(WORDS[4:], k=draw.randint(0, longest))) for _ in range(count)]


@torch.no_grad()
def run(reference, tokenizer, rows):
    encodings = tokenizer.encode_batch(rows)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: torch.tensor([getattr(row, field) for row in encodings]) for name, field in fields.items()}
    return reference(**inputs), inputs["attention_mask"].sum(1)


def pooled(reference, tokenizer, texts, modes=("mean_tokens",)):
    output, lengths = run(reference, tokenizer, texts)
    rows = [states[:length] for states, length in zip(output.last_hidden_state, lengths, strict=True)]
    return torch.stack([torch.cat([POOLINGS[mode](states) for mode in modes]) for states in rows])


def test_every_pooling_with_normalization_and_truncation(device, tmp_path):
    reference, tokenizer = save_encoder(tmp_path, "RobertaModel", num_hidden_layers=1), save_tokenizer(tmp_path)
    flags = {f"pooling_mode_{mode}": True for mode in POOLINGS}
    save_modules(tmp_path, flags, "Normalize", max_seq_length=7, do_lower_case=True)
    tokenizer.enable_truncation(7)
    texts = ["A b", "c d e f g h i j k", "", "l m N", "o p q r"]
    embedder = frit.models.Embedder(tmp_path, device=device)
    assert (embedder.dimension, embedder.max_length) == (6 * 16, 7)
    expected = normalize(pooled(reference, tokenizer, [text.lower() for text in texts], POOLINGS))
    assert_close(embedder.embed(texts), expected)
    assert embedder.embed([]).shape == (0, 6 * 16)


def test_many_texts_keep_their_order_and_build_few_plans(tmp_path):
    reference, tokenizer = save_encoder(tmp_path, "BertForMaskedLM").bert, save_tokenizer(tmp_path)
    embedder, texts = frit.models.Embedder(tmp_path), texts_of(6500, 38)
    with counting() as grown:
        embeddings = embedder.embed(texts)
    assert grown.plans_built <= 9 and grown.plans_run > 64
    assert_close(embeddings[::50], pooled(reference, tokenizer, texts[::50]))


def test_a_list_of_poolings_and_a_default_prompt_from_the_hub(tmp_path, monkeypatch):
    folder = tmp_path / "source"
    reference, tokenizer = save_encoder(folder, "BertModel"), save_tokenizer(folder)
    save_modules(folder, {"pooling_mode": ["lasttoken", "cls"]})
    prompts = {"prompts": {"query": "q "}, "default_prompt_name": "query"}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    with mock_hub(monkeypatch, tmp_path / "home", "some/model", files):
        frit.models.load("some/model")
        embedder = frit.models.Embedder("some/model", local_files_only=True)
    assert_close(embedder.embed("a b"), pooled(reference, tokenizer, ["q a b"], ["lasttoken", "cls_token"]))


def test_a_cache_that_hides_the_pooling_is_refused(monkeypatch, tmp_path):
    folder = tmp_path / "source"
    reference, tokenizer = save_encoder(folder, "BertModel"), save_tokenizer(folder)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    with mock_hub(monkeypatch, tmp_path / "home", "some/model", files):
        for name in files:  # As transformers leaves it.
            frit.hub.download("some/model", name)
        with pytest.raises(frit.FileError, match=r"modules\.json"):
            frit.models.Embedder("some/model", local_files_only=True)
        frit.models.Embedder("some/model")
        embedder = frit.models.Embedder("some/model", local_files_only=True)
    assert_close(embedder.embed("a b"), pooled(reference, tokenizer, ["a b"]))


def test_refusals(tmp_path):
    save_encoder(tmp_path, "BertModel")
    save_tokenizer(tmp_path)
    with pytest.raises(frit.ValueError, match="text 1"):
        frit.models.Embedder(tmp_path).embed(["a", "\ud800"])
    with pytest.raises(frit.FileError, match=r"BertModel.*sequence classification"):
        frit.models.Classifier(tmp_path)
    for pooling, after, message in [({}, ["Dense"], "module 2 is 'Dense'"), ({"pooling_mode": "median"}, [], "median")]:
        save_modules(tmp_path, pooling, *after)
        with pytest.raises(frit.FileError, match=message):
            frit.models.Embedder(tmp_path)


@pytest.mark.parametrize(
    ("problem", "function"),
    [(None, lambda x: x.softmax(1)), ("multi_label_classification", torch.sigmoid), ("regression", lambda x: x)],
)
def test_classifying_pairs(tmp_path, problem, function):
    labels = ("no", "maybe", "yes")
    settings = {"id2label": dict(enumerate(labels)), "problem_type": problem}
    reference = save_encoder(tmp_path, "BertForSequenceClassification", **settings)
    texts = texts_of(10, 5)
    expected = function(run(reference, save_tokenizer(tmp_path), list(zip(texts, texts[::-1], strict=True)))[0].logits)
    classifier = frit.models.Classifier(tmp_path)
    assert classifier.labels == labels
    assert_close(classifier.scores(texts, texts[::-1]), expected)
    best = [(labels[row.argmax()], pytest.approx(float(row.max()), abs=1e-5)) for row in expected]
    assert classifier.classify(texts, texts[::-1]) == best


def test_commands(tmp_path):
    def command(name, *arguments, stdin=""):
        words = ["frit", name, tmp_path, "--device", "cpu", *arguments]
        return subprocess.run(words, input=stdin, text=True, capture_output=True, check=True).stdout.splitlines()

    reference = save_encoder(tmp_path, "BertForSequenceClassification")
    tokenizer, texts = save_tokenizer(tmp_path), ["a b", "", "c"]
    expected = pooled(reference.bert, tokenizer, texts)
    assert_close(frit.asarray([json.loads(line) for line in command("embed", stdin="a b\n\nc\n")]), expected)
    (tmp_path / "texts.txt").write_bytes(b"\xef\xbb\xbfa b\r\n\r\nc")
    assert command("embed", "--file", tmp_path / "texts.txt", "-o", tmp_path / "out.npy") == []
    assert_close(frit.asarray(np.load(tmp_path / "out.npy")), expected)
    scores = run(reference, tokenizer, ["a b"])[0].logits.softmax(1)[0]
    [(label, score)] = (line.split("\t") for line in command("classify", "a b"))
    assert (label, float(score)) == (f"LABEL_{scores.argmax()}", pytest.approx(float(scores.max()), abs=1e-5))


def test_published_minilm():
    texts = ["A cat sits on the mat.", "Ünïcode, and a much longer sentence that needs no padding at all.", "Hi"]
    embedder = frit.models.Embedder(MINILM, progress=False)
    assert (embedder.dimension, embedder.max_length) == (384, 256)
    inputs = transformers.AutoTokenizer.from_pretrained(MINILM)(texts, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(MINILM)(**inputs).last_hidden_state
    assert_close(embedder.embed(texts), normalize((states * inputs.attention_mask[..., None]).sum(1)))
