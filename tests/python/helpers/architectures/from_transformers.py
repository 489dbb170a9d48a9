"""Specimens of transformers' model types, with inputs chosen by the arguments that each model takes."""

import copy
import inspect

import torch
import transformers
from transformers.models.auto import modeling_auto

from .specimen import Ineligible, Specimen, TooLarge, last_line, made_comparable, parameter_limit
from .tiny_configs import candidate_settings

PARAMETER_LIMIT = 12_000_000
BATCH, LENGTH, TARGET_LENGTH = 2, 13, 7
# Heads with a loss come first. The bare model is the last resort.
HEADS = (
    *("FOR_SEQ_TO_SEQ_CAUSAL_LM", "FOR_SPEECH_SEQ_2_SEQ", "FOR_MASKED_LM", "FOR_CAUSAL_LM", "FOR_IMAGE_TEXT_TO_TEXT"),
    *("FOR_IMAGE_CLASSIFICATION", "FOR_VIDEO_CLASSIFICATION", "FOR_AUDIO_CLASSIFICATION", "FOR_CTC"),
    *("FOR_SEMANTIC_SEGMENTATION", "FOR_DEPTH_ESTIMATION", "FOR_OBJECT_DETECTION", "FOR_BACKBONE", ""),
)


def class_names(model_type):
    tables = (getattr(modeling_auto, f"MODEL_{head}_MAPPING_NAMES".replace("__", "_"), {}) for head in HEADS)
    found = [table[model_type] for table in tables if model_type in table]
    return [name if isinstance(name, str) else name[0] for name in found]


def families():
    return sorted(name for name in modeling_auto.CONFIG_MAPPING_NAMES if class_names(name))


def representative(family):
    return family


def setting(config, names, default):
    parts = [getattr(config, part, None) for part in ("vision_config", "audio_config", "encoder_config")]
    values = (getattr(part, name, None) for part in (*parts, config) for name in names.split())
    return next((value for value in values if value), default)


def tokens(length, config):
    vocabulary = getattr(config.get_text_config(), "vocab_size", None) or 100
    return torch.randint(3, min(vocabulary, 100), (BATCH, length))


def media(config):
    """For each argument, the shapes that models take it in."""
    size, channels = setting(config, "image_size", 64), setting(config, "num_channels", 3)
    size = size if isinstance(size, list | tuple) else (size, size)
    size = size if setting(config, "patch_size", None) else (64, 64)
    video = (setting(config, "num_frames", 2), channels, *size)
    bins = setting(config, "num_mel_bins input_feat_per_channel feature_projection_input_dim feature_size", 80)
    frames = 2 * setting(config, "max_source_positions", 32)
    return {
        "pixel_values": [(channels, *size), video],
        "pixel_values_videos": [video],
        "input_values": [(3200,), (1, 3200), (setting(config, "max_length", 64), bins)],
        "input_features": [(bins, frames), (64, bins)],
        "past_values": [(setting(config, "context_length", 32), setting(config, "num_input_channels", 1))],
    }


def candidate_inputs(model):
    """The fullest first. Text alone is left for models that want an image's place marked in their text."""
    config, accepted = model.config, inspect.signature(model.forward).parameters
    text, target = {}, {}
    if "input_ids" in accepted:
        text["input_ids"] = tokens(LENGTH, config)
        if "attention_mask" in accepted:
            text["attention_mask"] = (torch.arange(LENGTH) < torch.tensor([[LENGTH], [LENGTH - 3]])).long()
    if "decoder_input_ids" in accepted:
        target["decoder_input_ids"] = tokens(TARGET_LENGTH, config)
    shapes = [(name, shape) for name, shapes in media(config).items() if name in accepted for shape in shapes]
    signals = [{name: torch.randn(BATCH, *shape)} for name, shape in shapes]
    for inputs in [text | signal | target for signal in signals] + [text | target] * bool(text):
        if "labels" in accepted:
            is_classifier = "Classification" in type(model).__name__
            labels = (
                torch.arange(BATCH) % 2 if is_classifier else target.get("decoder_input_ids", text.get("input_ids"))
            )
            if labels is not None:
                yield inputs | {"labels": labels}
        yield inputs | ({"return_loss": True} if "return_loss" in accepted else {})


def differentiable_parts(output):
    if isinstance(output, torch.Tensor):
        return [output] if output.requires_grad else []
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, list | tuple) else ()
    return [tensor for part in parts for tensor in differentiable_parts(part)]


def loss(model, inputs):
    output = model(**inputs)
    if getattr(output, "loss", None) is not None:
        return output.loss.mean()
    # The targets vary, since a norm's output has a constant distance from zero.
    parts = differentiable_parts(output)[:2]
    targets = (torch.arange(part.numel()).sin().reshape(part.shape).to(part.device) for part in parts)
    return sum((part - target).square().mean() for part, target in zip(parts, targets, strict=True))


def specimen(model_type):
    failures, kind = [], transformers.CONFIG_MAPPING[model_type]
    for settings in candidate_settings(kind):
        for class_name in class_names(model_type):
            torch.manual_seed(0)
            try:
                config = kind(**copy.deepcopy(settings))
                with parameter_limit(PARAMETER_LIMIT):
                    model = made_comparable(getattr(transformers, class_name)(config))
                candidates = list(candidate_inputs(model))
            except TooLarge:
                raise
            except Exception as error:
                failures.append(error)
                continue
            for inputs in candidates:
                try:
                    loss(copy.deepcopy(model), inputs).backward()
                    return Specimen(model, inputs, loss, f"{class_name}({', '.join(inputs)})")
                except Exception as error:
                    failures.append(error)
    raise Ineligible(last_line(failures[-1]) if failures else "it takes none of the known inputs")
