"""Sequences of different lengths, under PyTorch's name."""

from ...data import pad_sequence

__all__ = ["pad_sequence"]
