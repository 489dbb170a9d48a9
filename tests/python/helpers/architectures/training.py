"""Three training steps, and how far two runs of them are apart.

The optimizer is SGD with momentum: Adam would turn the rounding of a gradient that is truly zero into a whole step.
"""

import copy
import math
from dataclasses import dataclass

import torch

STEPS = 3
TOLERANCES = {"losses": 1e-4, "gradients": 2e-3, "parameters": 5e-3}
# About what another order of summation changes in a layer's result.
NUDGE = 1e-6


@dataclass
class Run:
    learning_rate: float
    losses: list
    gradients: dict  # Of the first step.
    movements: dict  # Of parameters and buffers, over all steps.


def gentle_rate(loss, gradients):
    """Lowers the loss by about a hundredth: far more than its tolerance, and too little for chaos."""
    return min(0.01 * abs(loss) / sum(float(gradient.square().sum()) for gradient in gradients.values()), 1.0)


def state(model):
    named = [*model.named_parameters(), *model.named_buffers()]
    return {name: tensor.detach().to("cpu", copy=True) for name, tensor in named if tensor.is_floating_point()}


def train(specimen, device="cpu", learning_rate=None, nudge_seed=None, nudge=NUDGE):
    model = copy.deepcopy(specimen.model)
    if nudge_seed is not None:
        torch.manual_seed(nudge_seed)
        with torch.no_grad():
            for parameter in filter(torch.is_floating_point, model.parameters()):
                parameter *= 1 + nudge * torch.randn_like(parameter)
    before = state(model)
    model.to(device)
    inputs = {name: x.to(device) if torch.is_tensor(x) else x for name, x in specimen.inputs.items()}
    losses = []
    for step in range(STEPS):
        model.zero_grad()
        loss = specimen.loss(model, inputs)
        loss.backward()
        if step == 0:
            named = model.named_parameters()
            gradients = {name: x.grad.to("cpu", copy=True) for name, x in named if x.grad is not None}
            learning_rate = learning_rate or gentle_rate(loss.item(), gradients)
            optimizer = torch.optim.SGD(model.parameters(), learning_rate, momentum=0.9)
        optimizer.step()
        losses.append(loss.item())
    after = state(model)
    kept = [name for name, start in before.items() if name in after and after[name].shape == start.shape]
    # A mask's infinities stay where they are.
    movements = {name: torch.where(after[name] == before[name], 0, after[name] - before[name]) for name in kept}
    return Run(learning_rate, losses, gradients, movements)


def worst_tensor(actual, expected, magnitudes=None):
    """The largest error relative to a tensor's norm, and its name. Tiny tensors are held to the typical size."""
    if unmatched := actual.keys() ^ expected.keys():
        return math.inf, min(unmatched)
    sizes = [float(x.norm()) / math.sqrt(x.numel()) for x in expected.values() if x.any()]
    typical = float(torch.tensor(sizes).quantile(0.75, interpolation="lower")) if sizes else 0.0

    def error(name):
        scale = float(expected[name].norm()) + 0.03 * typical * math.sqrt(expected[name].numel())
        # A step is rounded to the precision of the parameter that it is added to.
        rounding = 2 * torch.finfo().eps * float(magnitudes[name].nan_to_num(0, 0, 0).norm()) if magnitudes else 0
        distance = float((actual[name] - expected[name]).norm())
        return max(distance - rounding, 0) / max(scale, 1e-30) if math.isfinite(distance) else math.inf

    return max((error(name), name) for name in expected)


def differences(specimen, actual, expected):
    """For each key of TOLERANCES, the largest relative error and where it is."""
    gaps = [abs(ours - theirs) / abs(theirs) for ours, theirs in zip(actual.losses, expected.losses, strict=True)]
    return {
        "losses": max((gap if math.isfinite(gap) else math.inf, f"step {i + 1}") for i, gap in enumerate(gaps)),
        "gradients": worst_tensor(actual.gradients, expected.gradients),
        "parameters": worst_tensor(actual.movements, expected.movements, state(specimen.model)),
    }


def own_noise(specimen, reference, seed, nudge=NUDGE):
    """How far PyTorch is from itself when weights change by rounding, which can flip a ReLU or a maximum."""
    nudged = train(specimen, learning_rate=reference.learning_rate, nudge_seed=seed, nudge=nudge)
    return {kind: error for kind, (error, _) in differences(specimen, nudged, reference).items()}
