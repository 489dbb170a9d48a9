"""frit's quantization schemes, in plain PyTorch."""

import torch


def fake_quantized(weight, bits, group=32):
    """The matrix with each element moved to its level."""
    groups = torch.nn.functional.pad(weight.float(), (0, -weight.shape[1] % group)).unflatten(1, (-1, group))
    if bits == 8:
        scale = (groups.abs().amax(-1, keepdim=True) / 127).bfloat16().float()
        levels = (groups / scale.where(scale != 0, 1)).round().clamp(-127, 127)
    else:
        least, most = groups.amin(-1, keepdim=True).clamp(max=0), groups.amax(-1, keepdim=True).clamp(min=0)
        scale = (most / 15 - least / 15).bfloat16().float()
        step = scale.where(scale != 0, 1)
        zero = (-least / step).round().clamp(max=15)
        levels = ((groups / step).round() + zero).clamp(0, 15) - zero
    return (levels * scale).flatten(1)[:, : weight.shape[1]]


def in_16_bits(x, group):
    """The activations as the CPU multiplies them, in float64."""
    groups = torch.nn.functional.pad(x.double(), (0, -x.shape[1] % group)).unflatten(1, (-1, group))
    step = groups.abs().amax(-1, keepdim=True) / 32767
    return ((groups / step).round() * step).flatten(1)[:, : x.shape[1]]
