"""PyTorch's side of `jpeg-loader`: its DataLoader, and the calls into Pillow that torchvision's ImageFolder makes."""

import json
import math
import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from runners.jpeg_loader import BATCH, DEVIATION, MEAN, WORKERS, photos_beside
from timing import serve_blocks


def centre(image: Image.Image) -> Image.Image:
    width, height = (256 * side // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    return image.resize((width, height), Image.Resampling.BILINEAR).crop((left, top, left + 224, top + 224))


def random_part(image: Image.Image) -> Image.Image:
    width = height = math.inf
    while width > image.width or height > image.height:
        area = image.width * image.height * random.uniform(0.08, 1)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
    left, top = random.randint(0, image.width - int(width)), random.randint(0, image.height - int(height))
    image = image.crop((left, top, left + width, top + height)).resize((224, 224), Image.Resampling.BILINEAR)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image


class Photos:
    def __init__(self, root: Path, crop: Callable[[Image.Image], Image.Image]) -> None:
        self.paths = sorted(root.glob("*/*.jpg"))
        self.crop = crop
        self.mean, self.deviation = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, DEVIATION))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        with Image.open(self.paths[index]) as file:
            image = self.crop(file.convert("RGB"))
        values = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float()
        return values.div_(255).sub_(self.mean).div_(self.deviation), int(self.paths[index].parent.name)


def serve(shared_file: str) -> None:
    root = photos_beside(shared_file)
    ours = next(iter(torch.utils.data.DataLoader(Photos(root, centre), BATCH)))[0]
    if not torch.allclose(load_file(shared_file)["result"], ours, rtol=0, atol=1e-6):
        sys.exit("jpeg-loader: frit's batch differs from PyTorch's")
    loader = torch.utils.data.DataLoader(
        Photos(root, random_part), BATCH, shuffle=True, num_workers=WORKERS, persistent_workers=True
    )
    serve_blocks(lambda _: sum(1 for _ in loader), lambda: None, json.dumps({"version": torch.__version__}))
