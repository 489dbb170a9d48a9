"""Trains tiny forms of transformers' and timm's architectures on frit's PyTorch device and on PyTorch's CPU."""
