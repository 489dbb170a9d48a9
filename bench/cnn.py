"""The `cnn` workload, for any library with PyTorch's interface."""

from collections.abc import Callable
from typing import Any


def network(nn: Any) -> Any:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


def stepper(nn: Any, net: Any, optimizer: Any, images: Any, labels: Any) -> Callable[[int], Any]:
    def step(i: int) -> Any:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(images[i % 4]), labels[i % 4])
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
