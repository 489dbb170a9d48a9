"""Specimens of timm's families: the variant with the fewest parameters, on the smallest image that it takes."""

import contextlib
import copy

import timm
import torch

from .specimen import Ineligible, Specimen, TooLarge, last_line, made_comparable, parameter_limit

PARAMETER_LIMIT = 30_000_000
BATCH, CLASSES = 4, 10
# Below 64, a last stage has one pixel, and its batch norm amplifies rounding without bound.
SIDES = (64, 96, 128, 224, 256)


def families():
    return [family for family in timm.list_modules() if timm.list_models(module=family)]


def representative(family):
    smallest, fewest = None, PARAMETER_LIMIT
    for name in timm.list_models(module=family):
        # A few constructors read tensors, which the meta device does not have.
        for device in ("meta", "cpu"):
            try:
                with torch.device(device), parameter_limit(fewest - 1):
                    model = timm.create_model(name, num_classes=CLASSES)
                smallest, fewest = name, sum(parameter.numel() for parameter in model.parameters())
                break
            except TooLarge:
                break
            except Exception:
                continue
    if smallest is None:
        raise TooLarge(f"over {PARAMETER_LIMIT:,} parameters")
    return smallest


def loss(model, inputs):
    output = model(inputs["images"])
    heads = output if isinstance(output, list | tuple) else [output]
    return sum(torch.nn.functional.cross_entropy(logits, inputs["labels"]) for logits in heads)


def created(name, side):
    with contextlib.suppress(TypeError):  # Only models that depend on the image's size accept it.
        return timm.create_model(name, num_classes=CLASSES, img_size=side)
    return timm.create_model(name, num_classes=CLASSES)


def specimen(name):
    for side in SIDES:
        torch.manual_seed(0)
        inputs = {"images": torch.randn(BATCH, 3, side, side), "labels": torch.randint(CLASSES, (BATCH,))}
        try:
            model = made_comparable(created(name, side))
            loss(copy.deepcopy(model), inputs)
            return Specimen(model, inputs, loss, f"{side} x {side}")
        except Exception as error:
            failure = error
    raise Ineligible(last_line(failure))
