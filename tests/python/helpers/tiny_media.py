"""Seeded models of images and speech, and T5, of a few thousand parameters, saved by transformers."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support import assert_close, to_frit
from tiny_encoders import SIZES, WORDS

PATCHES = SIZES | {"image_size": 12, "patch_size": 4}
LETTERS = [*"abcdefghijklmnopqrstuvwxyz", "Ġ"]
SPECIAL = ["endoftext", "startoftranscript", "en", "de", "fr", "translate", "transcribe", "notimestamps"]
WHISPER_IDS = {name: len(LETTERS) + i for i, name in enumerate(SPECIAL)}
WHISPER_ENDS = dict.fromkeys(["pad_token_id", "eos_token_id", "bos_token_id"], WHISPER_IDS["endoftext"])
WHISPER_ENDS["decoder_start_token_id"] = WHISPER_IDS["startoftranscript"]
SETTINGS = {
    "ViT": PATCHES,
    "Dinov2": PATCHES,
    "CLIP": {
        "vision_config": PATCHES,
        "text_config": SIZES | {"vocab_size": len(WORDS), "bos_token_id": 0, "eos_token_id": 2},
        "projection_dim": 8,
    },
    "ResNet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 2]},
    "T5": {"vocab_size": len(WORDS), "d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 2, "num_heads": 2}
    | {"pad_token_id": 1, "decoder_start_token_id": 1, "eos_token_id": 2},
    "Whisper": {"vocab_size": len(LETTERS) + len(SPECIAL) + 51, "d_model": 16, "num_mel_bins": 8}
    | {"max_source_positions": 50, "max_target_positions": 24, "begin_suppress_tokens": None}
    | {f"{side}_{name}": 2 for side in ("encoder", "decoder") for name in ("layers", "attention_heads")}
    | {"encoder_ffn_dim": 24, "decoder_ffn_dim": 20}
    | WHISPER_ENDS,
}


def save_model(folder, architecture, noise=0.2, **settings):
    """Returns transformers' model. Its biases, norms and statistics are random too."""
    kind = getattr(transformers, architecture)
    (sizes,) = (sizes for family, sizes in SETTINGS.items() if architecture.startswith(family))
    torch.manual_seed(0)
    model = kind(kind.config_class(**sizes | settings)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(noise * torch.randn_like(parameter))
        for name, buffer in model.named_buffers():
            if "running" in name:
                buffer.add_(torch.rand_like(buffer))
    model.save_pretrained(folder)
    return model


def save_whisper(folder, **settings):
    """One whose window is a second long, and which writes letters. Returns the model and its feature extractor."""
    model = save_model(folder, "WhisperForConditionalGeneration", 0.5, **settings)
    ids = WHISPER_IDS
    model.generation_config = transformers.GenerationConfig(
        **WHISPER_ENDS,
        max_length=24,
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": ids[code] for code in SPECIAL[2:5]},
        task_to_id={task: ids[task] for task in SPECIAL[5:7]},
        no_timestamps_token_id=ids["notimestamps"],
        max_initial_timestamp_index=5,
        suppress_tokens=[3, *list(ids.values())[1:-1]],
        begin_suppress_tokens=[26, ids["endoftext"]],
    )
    model.generation_config.save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(LETTERS)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in SPECIAL])
    tokenizer.save(str(folder / "tokenizer.json"))
    extractor = transformers.WhisperFeatureExtractor(feature_size=8, chunk_length=1)
    extractor.save_pretrained(folder)
    return model, extractor


def save_preprocessor(folder, **settings):
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))


def assert_matches(model, reference, inputs, device="cpu", precision=None):
    """In all results and all gradients."""
    ours = model(**{name: to_frit(x, device=device) if torch.is_tensor(x) else x for name, x in inputs.items()})
    theirs = {name: value for name, value in reference(**inputs).items() if torch.is_tensor(value)}
    assert ours._fields == tuple(theirs)
    for name, value in theirs.items():
        assert_close(ours[name], value, precision)
    for results in (ours, theirs.values()):
        sum((value * value).mean() for value in results).backward()
    expected = {name: parameter.grad for name, parameter in reference.named_parameters()}
    actual = {name: parameter.grad for name, parameter in model.named_parameters()}
    assert actual.keys() == expected.keys() and model.state_dict().keys() == reference.state_dict().keys()
    scale = max(float(gradient.abs().max()) for gradient in expected.values() if gradient is not None)
    for name, gradient in expected.items():
        if gradient is None:
            assert actual[name] is None
        else:
            assert_close(actual[name], gradient, precision, least_scale=scale)
