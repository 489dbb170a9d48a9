"""frit's quantization schemes, in plain PyTorch."""

import gguf
import torch

import frit


def in_groups(weight, group):
    return torch.nn.functional.pad(weight.float(), (0, -weight.shape[1] % group)).unflatten(1, (-1, group))


def at_levels(groups, scale, zero):
    return (((groups / scale.where(scale != 0, 1)).round() + zero).clamp(0, 15) - zero) * scale


def fake_quantized(weight, bits, group=32, like=None):
    """The matrix with each element moved to its level.

    Rounding breaks the ties in the search for 4-bit levels, so those are taken from the matrix `like`, or from the CPU.
    """
    groups = in_groups(weight, group)
    if bits == 8:
        scale = (groups.abs().amax(-1, keepdim=True) / 127).bfloat16().float()
        values = (groups / scale.where(scale != 0, 1)).round().clamp(-127, 127) * scale
    else:
        like = like or frit.quant.quantize(frit.asarray(weight.detach().float().numpy(), device="cpu"), 4, group)
        tiled = (torch.tensor(part.float().numpy()) for part in (like.scales, like.zero_points))
        values = at_levels(groups, *(part.mT.flatten(0, 1)[: len(weight), :, None] for part in tiled))
    return values.flatten(1)[:, : weight.shape[1]]


def by_llama_cpp(weight, form):
    """The matrix after Q4_0 or Q4_1, in llama.cpp's own Python implementation."""
    kind = gguf.GGMLQuantizationType[form]
    return torch.tensor(gguf.dequantize(gguf.quantize(weight.detach().contiguous().numpy(), kind), kind))


def in_16_bits(x, group):
    """The activations as the CPU multiplies them, in float64."""
    groups = torch.nn.functional.pad(x.double(), (0, -x.shape[1] % group)).unflatten(1, (-1, group))
    step = groups.abs().amax(-1, keepdim=True) / (32767 - 128 if len(x) >= 20 else 32767)
    return ((groups / step).round() * step).flatten(1)[:, : x.shape[1]]
