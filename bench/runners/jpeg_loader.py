"""frit's side of `jpeg-loader`: an epoch of ImageNet's training transforms, with one worker for each core."""

import io
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from timing import serve_blocks

WORKERS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
BATCH = 32
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def photos_beside(shared_file: str) -> Path:
    return Path(shared_file).with_name("photos")


def photo(seed: int) -> bytes:
    """Noise with the spectrum of natural images, at the size that is most common in ImageNet."""
    height, width = (375, 500) if seed % 4 else (500, 375)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)) + 0.004
    noise = np.random.default_rng(seed).standard_normal((4, height, width))
    planes = np.fft.irfft2(np.fft.rfft2(noise) / frequency, (height, width))
    colours = planes[0] + 0.4 * planes[1:]
    pixels = (128 + 50 * colours / colours.std()).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels.transpose(1, 2, 0)).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def main(shared_file: str) -> None:
    import frit  # PyTorch's side imports this file too.
    from frit import data

    root, photos = photos_beside(shared_file), [photo(seed) for seed in range(32)]
    for i in range(8 * BATCH * WORKERS):
        (root / str(i % 4)).mkdir(parents=True, exist_ok=True)
        (root / str(i % 4) / f"{i}.jpg").write_bytes(photos[i % len(photos)])

    def loader(shuffle: bool, *steps: data.Transform) -> data.DataLoader:
        folder = data.ImageFolder(root, data.Compose([*steps, data.Normalize(MEAN, DEVIATION)]))
        return data.DataLoader(folder, BATCH, shuffle, num_workers=WORKERS)

    # Random crops cannot agree, so the sides compare a batch of the validation transforms.
    frit.save({"result": next(iter(loader(False, data.Resize(256), data.CenterCrop(224))))[0]}, shared_file)
    training = loader(True, data.RandomResizedCrop(224), data.RandomHorizontalFlip())
    serve_blocks(lambda _: sum(1 for _ in training), frit.synchronize)


if __name__ == "__main__":
    main(sys.argv[-1])
