"""The models and their sizes. Widths are the published ones unless a comment says otherwise."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Entry:
    module: str  # Of `zoo.models`, which has a function of the entry's name that takes the sizes.
    gpu: dict[str, Any]
    cpu: dict[str, Any]
    gigabytes: float  # About what a worker holds of a GPU's memory.
    has_dropout: bool = False

    def sizes(self, on_cpu: bool) -> dict[str, Any]:
        return self.cpu if on_cpu else self.gpu


def text(layers: int, width: int, inner: int, vocabulary: int, batch: int, length: int, **more: int) -> dict[str, int]:
    return dict(layers=layers, width=width, inner=inner, vocabulary=vocabulary, batch=batch, length=length, **more)


MODELS = {
    # SmolLM2 360M.
    "llama": Entry("text", text(6, 960, 2560, 49_152, 4, 1000), text(2, 384, 1024, 4000, 2, 200), 7),
    # Qwen3 0.6B.
    "qwen3": Entry("text", text(4, 1024, 3072, 151_936, 3, 600), text(2, 256, 768, 8000, 2, 200), 9),
    # Gemma 2 2B, with an eighth of its vocabulary, which would be 590M parameters.
    "gemma2": Entry("text", text(2, 2304, 9216, 32_000, 4, 768), text(2, 288, 1152, 4000, 2, 192), 8),
    # Mixtral 8x7B at a quarter of its width, since one whole layer is 1.4G parameters.
    "mixtral": Entry("text", text(2, 1024, 3584, 32_000, 4, 450), text(2, 256, 512, 4000, 2, 200), 8),
    # BERT base.
    "bert": Entry("text", text(6, 768, 3072, 30_522, 32, 200), text(2, 256, 1024, 4000, 6, 100), 8, True),
    # T5 base. The layers are those of each stack.
    "t5": Entry(
        "text", text(3, 768, 3072, 32_128, 16, 300, target=90), text(2, 256, 1024, 4000, 3, 100, target=30), 6, True
    ),
    # Whisper small.
    "whisper": Entry(
        "text", text(3, 768, 3072, 51_865, 8, 1500, target=100), text(2, 256, 1024, 4000, 2, 150, target=30), 6
    ),
    # CLIP ViT-B/32. The text tower has two thirds of the width.
    "clip": Entry("text", text(4, 768, 3072, 49_408, 160, 77), text(2, 192, 768, 4000, 8, 40), 5),
    "vit": Entry(
        "images",
        dict(variant="vit_base_patch16_224", depth=6, batch=80, side=224),
        dict(variant="vit_tiny_patch16_224", depth=4, batch=4, side=224),
        5,
    ),
    "convnext": Entry(
        "images",
        dict(variant="convnext_tiny", depths=[2, 2, 4, 2], batch=96, side=224),
        dict(variant="convnext_atto", depths=[2, 2, 4, 2], batch=6, side=128),
        5,
    ),
    "efficientnet": Entry(
        "images",
        dict(variant="efficientnet_b0", batch=64, side=224),
        dict(variant="efficientnet_b0", batch=6, side=96),
        5,
    ),
    "mobilenetv3": Entry(
        "images",
        dict(variant="mobilenetv3_large_100", batch=96, side=224),
        dict(variant="mobilenetv3_large_100", batch=6, side=128),
        5,
    ),
    "regnet": Entry(
        "images", dict(variant="regnety_008", batch=96, side=224), dict(variant="regnety_004", batch=6, side=128), 4
    ),
    "unet": Entry("own", dict(width=128, batch=48, side=64), dict(width=32, batch=6, side=32), 4),
    "nerf": Entry("own", dict(width=256, rays=4096, samples=128), dict(width=256, rays=100, samples=48), 5),
    "stencil": Entry("own", dict(steps=40, shots=12, side=500), dict(steps=40, shots=2, side=250), 3),
    "recommender": Entry(
        "own",
        dict(tables=12, rows=1_200_000, width=64, batch=30_000),
        dict(tables=8, rows=50_000, width=32, batch=1000),
        7,
    ),
    "recurrence": Entry("own", dict(width=1024, batch=128, length=35), dict(width=256, batch=24, length=35), 3),
}
OWN = [name for name, entry in MODELS.items() if entry.module == "own"]
