"""Trains a small convolutional network on the Fashion-MNIST files in a folder."""

import sys
from pathlib import Path

import frit
from frit import nn


def read_images(file: Path) -> frit.Tensor:
    return frit.expand_dims(frit.read_idx(file) / 255 - 0.286, axis=1)


def main(folder: Path) -> None:
    device = frit.best_device()
    train_set = frit.data.TensorDataset(
        read_images(folder / "train-images-idx3-ubyte.gz"), frit.read_idx(folder / "train-labels-idx1-ubyte.gz")
    )
    loader = frit.data.DataLoader(train_set, batch_size=64, shuffle=True, device=device)

    frit.manual_seed(0)
    net = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(device)
    optimizer = frit.optim.AdamW(net.parameters(), lr=2e-3)
    for _ in range(3):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(images), labels).backward()
            optimizer.step()

    guesses = frit.argmax(net(read_images(folder / "t10k-images-idx3-ubyte.gz").to(device)), axis=1)
    right = guesses == frit.read_idx(folder / "t10k-labels-idx1-ubyte.gz").to(device)
    print(f"test accuracy {frit.mean(frit.astype(right, frit.float32)).item():.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("quickstart: name the folder that holds Fashion-MNIST")
    main(Path(sys.argv[1]))
