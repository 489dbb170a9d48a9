"""ViT, DINOv2, CLIP and ResNet, their processors, and `frit classify` and `frit embed` of images."""

import json
import pickle
import subprocess

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import frit
from support import assert_close, counting, sampled, to_frit
from tiny_encoders import change_config, save_tokenizer
from tiny_media import SETTINGS, assert_matches, save_model, save_preprocessor

LABELS = {"labels": torch.tensor([1, 0, 1])}
IDS = torch.tensor([[0, 7, 29, 5, 2], [0, 29, 2, 1, 1], [0, 4, 2, 29, 2]])
TEXTS = {"input_ids": IDS, "attention_mask": (IDS != 1).long(), "return_loss": True}
LATER_CLIP = {"text_config": SETTINGS["CLIP"]["text_config"] | {"eos_token_id": 29, "hidden_act": "gelu"}}
CASES = [
    ("ViTForImageClassification", {}, LABELS, (12, 12)),
    ("ViTModel", {"qkv_bias": False, "image_size": [12, 8], "pooler_output_size": 5}, {}, (12, 8)),
    ("Dinov2ForImageClassification", {}, LABELS, (17, 8)),
    ("Dinov2Model", {"use_swiglu_ffn": True, "drop_path_rate": 0.5}, {}, (12, 12)),
    ("CLIPModel", {}, TEXTS, (12, 12)),
    ("CLIPModel", LATER_CLIP, {"input_ids": IDS[:2]}, (12, 12)),
    ("ResNetForImageClassification", {"downsample_in_bottleneck": True}, LABELS, (21, 16)),
    ("ResNetModel", {"layer_type": "basic", "downsample_in_first_stage": True}, {}, (21, 16)),
]


def pixels(*size):
    return torch.randn(3, 3, *size, generator=torch.Generator().manual_seed(1))


def photos(folder, sizes=((37, 51), (64, 21), (9, 14))):
    paths = [folder / name for name in ("a.png", "ä b.jpg", "c.webp")]
    for path, size in zip(paths, sizes, strict=True):
        coarse = np.random.default_rng(size).integers(0, 256, (7, 7, 3), np.uint8)
        Image.fromarray(coarse).resize(size).save(path)
    return paths


def processed(name, paths):
    """By transformers' processor on Pillow, which the models were trained with."""
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    return [processor(Image.open(path), return_tensors="pt").pixel_values[0] for path in paths]


def run(*words):
    return subprocess.run(["frit", *map(str, words), "--device", "cpu"], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(("architecture", "settings", "inputs", "size"), sampled(CASES, {2}, software_only=True))
def test_results_and_gradients(device, tmp_path, architecture, settings, inputs, size):
    reference = save_model(tmp_path, architecture, **settings)
    model = frit.models.load(tmp_path, device=device)
    assert type(model).__name__ == architecture
    assert_matches(model, reference, inputs | {"pixel_values": pixels(*size)}, device)


def test_a_resnet_trains_its_statistics_and_gets_a_new_head(tmp_path):
    reference = save_model(tmp_path, "ResNetForImageClassification").train()
    with counting() as grown:
        model = frit.models.load(tmp_path).train()
        frit.eval(*model.parameters())
    assert grown.kernels_launched == 0
    images = pixels(21, 16)
    assert_close(model(to_frit(images)).logits, reference(images).logits, least_scale=1)
    for name, value in reference.named_buffers():
        assert_close(model.state_dict()[name], value)
    assert pickle.loads(pickle.dumps(model)).classifier[1].out_features == 2
    assert frit.models.load(tmp_path, num_labels=5)(to_frit(images)).logits.shape == (3, 5)


def test_drop_path_leaves_out_whole_examples(tmp_path):
    save_model(tmp_path, "Dinov2Model", drop_path_rate=0.5, num_hidden_layers=1)
    layer = frit.models.load(tmp_path).train().encoder.layer[0]
    x = frit.randn(400, 3, 16)
    unchanged = (layer(x) == x).numpy().reshape(400, -1)
    assert (unchanged.all(1) == unchanged.any(1)).all() and 60 < unchanged.all(1).sum() < 140


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("ViTModel", {"size": 12}),
        ("ViTModel", {"image_processor_type": "DeiTImageProcessor", "size": 20, "crop_size": 13}),
        ("ViTModel", {"size": {"height": 8, "width": 11}, "resample": 3, "do_normalize": False}),
        ("ViTModel", {"do_resize": False, "rescale_factor": 0.01, "image_mean": 1, "image_std": [1, 2, 3]}),
        ("Dinov2Model", {"size": {"shortest_edge": 15}, "crop_size": {"height": 12, "width": 17}}),
        ("CLIPModel", {"feature_extractor_type": "CLIPFeatureExtractor", "size": 12, "crop_size": 12}),
        ("ResNetModel", {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 20, "crop_pct": 0.85}),
        ("ResNetModel", {"do_rescale": False}),
    ],
)
def test_pixel_values(tmp_path, architecture, settings):
    getattr(transformers, architecture).config_class().save_pretrained(tmp_path)
    save_preprocessor(tmp_path, **settings)
    processor, paths = frit.models.ImageProcessor(tmp_path), photos(tmp_path)
    for path, expected in zip(paths, processed(tmp_path, paths), strict=True):
        assert_close(processor(path), expected)
    assert_close(processor(frit.read_image(paths[-1])), expected)


@pytest.mark.parametrize("family", ["ViT", "ResNet"])
def test_classifying_and_embedding(tmp_path, family):
    reference = save_model(tmp_path, family + "ForImageClassification", id2label={0: "cat", 1: "dog", 2: "émeu"})
    save_preprocessor(tmp_path, size=12, do_resize=family == "ViT")
    paths = photos(tmp_path) * 4
    images = [image[None] for image in processed(tmp_path, paths)]
    scores = torch.cat([reference(image).logits for image in images]).softmax(-1)
    classifier = frit.models.ImageClassifier(tmp_path)
    assert_close(classifier.scores(paths), scores)
    best = [classifier.labels[i] for i in scores.argmax(-1)]
    assert [label for label, _ in classifier.classify(frit.read_image(path) for path in paths)] == best
    assert [line.split("\t")[0] for line in run("classify", tmp_path, *paths).stdout.splitlines()] == best

    outputs = [reference.base_model(image) for image in images]
    rows = torch.cat([x.last_hidden_state[:, 0] if family == "ViT" else x.pooler_output.flatten(1) for x in outputs])
    embedder = frit.models.ImageEmbedder(tmp_path)
    assert_close(embedder.embed(paths), rows)
    assert embedder.embed([]).shape == (0, embedder.dimension) == (0, 16)
    assert_close(frit.asarray([json.loads(run("embed", tmp_path, paths[0]).stdout)]), rows[:1])


def test_zero_shot_labels(tmp_path):
    reference = save_model(tmp_path, "CLIPModel", 0.1, **LATER_CLIP)
    save_preprocessor(tmp_path, size=12, crop_size=12)
    paths, labels = photos(tmp_path), ["a b c", "d", "e f"]
    texts = [f"x {label} z" for label in labels]
    ids = torch.tensor([row.ids for row in save_tokenizer(tmp_path).encode_batch(texts)])
    expected = reference(ids, torch.stack(processed(tmp_path, paths)))
    scores = expected.logits_per_image.softmax(-1)
    classifier = frit.models.ImageClassifier(tmp_path, candidate_labels=labels, hypothesis_template="x {} z")
    assert_close(classifier.scores(paths), scores)
    embedder = frit.models.ImageEmbedder(tmp_path)
    assert_close(embedder.embed(paths), expected.image_embeds)
    assert_close(embedder.embed_texts(texts), expected.text_embeds)
    options = [word for label in labels for word in ("--label", label)]
    label, score = run("classify", tmp_path, "--template", "x {} z", *options, paths[0]).stdout.split("\t")
    assert (label, float(score)) == (labels[scores[0].argmax()], pytest.approx(scores[0].max().item(), abs=1e-5))
    printed = json.loads(run("embed", tmp_path, "--text", texts[0]).stdout)
    assert_close(frit.asarray(printed), expected.text_embeds[0])
    assert "candidate labels" in run("classify", tmp_path, paths[0]).stderr


def test_refusals(tmp_path):
    save_model(tmp_path, "ViTForImageClassification")
    model, models = frit.models.load(tmp_path), frit.models
    with pytest.raises(frit.FileError, match=r"preprocessor_config\.json"):
        models.ImageClassifier(tmp_path)
    for settings, message in [
        ({"resample": 1}, "resample is 1"),
        ({"image_processor_type": "SiglipImageProcessor"}, "SiglipImageProcessor"),
        ({"size": {"shortest_edge": 8, "longest_edge": 9}}, "longest_edge is 9"),
        ({"image_mean": [0, 1]}, "image_mean"),
        ({"do_pad": True}, "do_pad"),
    ]:
        save_preprocessor(tmp_path, **settings)
        with pytest.raises(frit.FileError, match=message):
            models.ImageProcessor(tmp_path)
    save_preprocessor(tmp_path, size=12)
    classifier = models.ImageClassifier(tmp_path)
    for call, error, message in [
        (lambda: model(), frit.ValueError, "needs pixel_values"),
        (lambda: model(frit.zeros((1, 3, 12, 12), dtype=frit.uint8)), frit.ValueError, "ImageProcessor"),
        (lambda: model(frit.zeros((1, 3, 16, 12))), frit.ValueError, "height 12"),
        (lambda: classifier.classify(frit.zeros((3, 9, 9))), frit.ValueError, "must be uint8"),
        (lambda: classifier.classify([*photos(tmp_path), tmp_path / "gone.jpg"]), frit.FileError, r"gone\.jpg"),
        (lambda: models.ImageClassifier(tmp_path, candidate_labels="a"), frit.ValueError, "its own labels"),
        (lambda: models.ImageEmbedder(tmp_path).embed_texts("a"), frit.ValueError, "takes no texts"),
        (lambda: models.Embedder(tmp_path), frit.FileError, "for ImageEmbedder"),
    ]:
        with pytest.raises(error, match=message):
            call()
    change_config(tmp_path, architectures=["ViTForMaskedImageModeling"])
    with pytest.raises(frit.FileError, match="ViTForMaskedImageModeling"):
        models.load(tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "facebook/dinov2-small", "microsoft/resnet-50"])
def test_published_models(device, tmp_path, name):
    paths = photos(tmp_path, ((500, 375), (333, 640), (200, 150)))
    images, processor = torch.stack(processed(name, paths)), frit.models.ImageProcessor(name)
    assert_close(frit.stack([processor(path) for path in paths]), images)
    model = frit.models.load(name, device=device)
    reference = getattr(transformers, type(model).__name__).from_pretrained(name)
    assert_matches(model, reference, {"pixel_values": images[:1]}, device, "float16")
