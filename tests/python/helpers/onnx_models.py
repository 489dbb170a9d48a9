"""Real architectures in PyTorch, and their ONNX files, which are kept between runs."""

import dataclasses
import hashlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn import functional as F


def conv_block(taken, made, size, stride=1, groups=1, activation=nn.Identity):
    conv = nn.Conv2d(taken, made, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(made), activation())


class InvertedResidual(nn.Module):
    def __init__(self, taken, size, wide, made, excites, activation, stride):
        super().__init__()
        self.widen = conv_block(taken, wide, 1, activation=activation) if wide != taken else nn.Identity()
        self.filter = conv_block(wide, wide, size, stride, wide, activation)
        narrow = max(8, (wide // 4 + 4) // 8 * 8)
        gate = nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, wide, 1)
        self.gate = nn.Sequential(*gate, nn.Hardsigmoid()) if excites else None
        self.project = conv_block(wide, made, 1)
        self.adds = stride == 1 and taken == made

    def forward(self, x):
        y = self.filter(self.widen(x))
        y = self.project(y if self.gate is None else y * self.gate(y))
        return x + y if self.adds else y


def mobilenet_v3(blocks=11):
    """Howard and others' small variant."""
    relu, swish = nn.ReLU, nn.Hardswish
    rows = [
        (3, 16, 16, True, relu, 2), (3, 72, 24, False, relu, 2), (3, 88, 24, False, relu, 1),
        (5, 96, 40, True, swish, 2), (5, 240, 40, True, swish, 1), (5, 240, 40, True, swish, 1),
        (5, 120, 48, True, swish, 1), (5, 144, 48, True, swish, 1), (5, 288, 96, True, swish, 2),
        (5, 576, 96, True, swish, 1), (5, 576, 96, True, swish, 1),
    ][:blocks]  # fmt: skip
    widths = [16, *(row[2] for row in rows)]
    return nn.Sequential(
        conv_block(3, 16, 3, 2, activation=swish),
        *(InvertedResidual(taken, *row) for taken, row in zip(widths, rows, strict=False)),
        conv_block(widths[-1], 576, 1, activation=swish),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(576, 1024), swish(), nn.Dropout(0.2), nn.Linear(1024, 1000)),
    )


class UNet(nn.Module):
    """It goes up by transposed convolutions and by bilinear resizing in turn, and pads odd sizes."""

    def __init__(self, width=32, depth=4):
        super().__init__()

        def double(taken, made):
            return nn.Sequential(*(conv_block(first, made, 3, activation=nn.ReLU) for first in (taken, made)))

        def up(level):
            if level % 2:
                return nn.ConvTranspose2d(widths[level + 1], widths[level], 2, 2)
            resize = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=level == 0)
            return nn.Sequential(resize, nn.Conv2d(widths[level + 1], widths[level], 1))

        widths = [width << level for level in range(depth + 1)]
        self.down = nn.ModuleList(map(double, [3, *widths], widths))
        self.up = nn.ModuleList(map(up, range(depth)))
        self.merge = nn.ModuleList(double(2 * made, made) for made in widths[:-1])
        self.head = nn.Conv2d(width, 2, 1)

    def forward(self, x):
        skips = [self.down[0](x)]
        for stage in self.down[1:]:
            skips.append(stage(F.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for level, skip in reversed(list(enumerate(skips))):
            x = self.up[level](x)
            x = F.pad(x, (0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]))
            x = self.merge[level](torch.cat([skip, x], 1))
        return self.head(x)


class FirstOutput(nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def images(batch, size):
    return {"pixel_values": torch.randn(batch, 3, size, size)}


def tokens(batch, length, types=False):
    mask = torch.arange(length) < torch.linspace(length, (length + 1) // 2, batch)[:, None]
    inputs = {"input_ids": torch.randint(1000, (batch, length)), "attention_mask": mask.long()}
    return inputs | ({"token_type_ids": torch.randint(2, (batch, length))} if types else {})


@dataclasses.dataclass
class Architecture:
    kind: str | Callable  # A class of transformers, or a function that makes the module.
    full: dict  # The arguments for the real size.
    small: dict
    inputs: Callable  # Of a batch size and a length.
    repository: str = ""


NARROW = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
ARCHITECTURES = {
    "resnet50": Architecture(
        "ResNetForImageClassification",
        {"num_labels": 1000},
        {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]},
        lambda batch, _: images(batch, 224),
        "microsoft/resnet-50",
    ),
    "vit": Architecture(
        "ViTForImageClassification",
        {"num_labels": 1000},
        NARROW,
        lambda batch, _: images(batch, 224),
        "google/vit-base-patch16-224",
    ),
    "distilbert": Architecture(
        "DistilBertModel",
        {},
        {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64, "vocab_size": 1000},
        tokens,
        "distilbert/distilbert-base-uncased",
    ),
    "minilm": Architecture("BertModel", MINILM, NARROW | {"vocab_size": 1000}, lambda *sizes: tokens(*sizes, True)),
    "mobilenet": Architecture(mobilenet_v3, {}, {"blocks": 5}, lambda batch, _: images(batch, 224)),
    "unet": Architecture(UNet, {}, {"width": 4, "depth": 3}, lambda batch, _: images(batch, 36)),
}


def build(name, weights):
    """`weights` is "published", or "full" or "small" for seeded ones."""
    import transformers

    architecture = ARCHITECTURES[name]
    torch.manual_seed(0)
    example = architecture.inputs(8, 8)
    if callable(architecture.kind):
        model = architecture.kind(**getattr(architecture, weights))
    elif weights == "published":
        return FirstOutput(
            getattr(transformers, architecture.kind).from_pretrained(architecture.repository), list(example)
        ).eval()
    else:
        kind = getattr(transformers, architecture.kind)
        model = FirstOutput(kind(kind.config_class(**getattr(architecture, weights))), list(example))
    with torch.no_grad():
        # Fresh biases and norms are all zeros and ones, which would hide a mistake.
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0)
        norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1
        if norms:
            model.train()(*example.values())
    return model.eval()


def export(model, inputs, path, dynamo, **options):
    axes = {0: "batch", 1: "length"} if "input_ids" in inputs else {0: "batch"}
    if dynamo:
        shapes = (axes,) * len(inputs)
        options |= {"dynamic_shapes": (shapes,) if isinstance(model, FirstOutput) else shapes, "verbose": False}
    else:
        options |= {"dynamic_axes": dict.fromkeys(inputs, axes)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["output"],
            dynamo=dynamo,
            **options,
        )
    return path


def exported(name, weights, dynamo):
    """The file for `build(name, weights)`. The older exporter writes opset 14, in which norms come in pieces."""
    versions = [onnx.__version__, *map(version, ["torch", "transformers"] + ["onnxscript"] * dynamo)]
    key = hashlib.sha256(Path(__file__).read_bytes() + str(versions).encode()).hexdigest()[:12]
    cache = Path(
        os.environ.get("FRIT_CACHE_DIR") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "frit")
    )
    stem = f"{name}-{weights}-{'dynamo' if dynamo else 'script'}"
    folder = cache / "onnx-tests" / f"{stem}-{key}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        for stale in set(folder.parent.glob(f"{stem}-*")) - {folder}:
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            options = {} if dynamo else {"opset_version": 14}
            export(build(name, weights), ARCHITECTURES[name].inputs(2, 8), draft / "model.onnx", dynamo, **options)
            try:
                draft.rename(folder)
            except OSError:  # Another test process was faster.
                assert folder.exists()
    return folder / "model.onnx"
