"""A tiny model with its inputs, whichever library it is from."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import torch


class Ineligible(Exception):
    """PyTorch's own CPU gives no reference for the architecture at a tiny size."""


class TooLarge(Ineligible):
    pass


@dataclass
class Specimen:
    model: torch.nn.Module
    inputs: dict
    loss: Callable  # Of a model and inputs, both on any device.
    description: str


def last_line(error):
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[-1][:200] if lines else ''}"


@contextlib.contextmanager
def parameter_limit(limit):
    """Stops a model's construction before it has filled gigabytes with random numbers."""
    seen, total = set(), 0

    def count(module, name, parameter):
        nonlocal total
        total += 0 if parameter in seen else parameter.numel()
        seen.add(parameter)
        if total > limit:
            raise TooLarge(f"over {limit:,} parameters")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def is_rate_of_randomness(name, value):
    words = ("drop", "jitter", "noise", "mask_time_prob", "mask_feature_prob", "stochastic_depth")
    return isinstance(value, float) and 0 < value < 1 and any(word in name for word in words)


def made_comparable(model):
    """In training mode, in float32, with no randomness, and with a gradient for every branch."""
    for module in model.modules():
        if isinstance(module, torch.nn.modules.dropout._DropoutNd):
            module.p = 0.0
        for name, value in list(vars(module).items()):
            if is_rate_of_randomness(name, value):
                setattr(module, name, 0.0)
    model.float().train()
    with torch.no_grad():
        for parameter in model.parameters():
            # A gain of zero would hide its branch, and a gain of one or a bias of zero its own misuse.
            if parameter.is_floating_point() and parameter.numel() and parameter.min() == parameter.max():
                parameter += 0.05 * torch.randn_like(parameter)
    return model
