"""Classifiers of timm."""

from typing import Any

import timm
import torch

from zoo.models import Task


def classifier(variant: str, batch: int, side: int, **depth: Any) -> Task:
    return Task(
        lambda _: timm.create_model(variant, **depth),
        lambda: dict(images=torch.randn(batch, 3, side, side), labels=torch.randint(1000, (batch,))),
        lambda model, inputs: torch.nn.functional.cross_entropy(model(inputs["images"]), inputs["labels"]),
    )


vit = convnext = efficientnet = mobilenetv3 = regnet = classifier
