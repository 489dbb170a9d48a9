"""The parts of `frit.torch`. Only these modules import PyTorch."""

import torch

if torch.__version__ < (2, 11):
    raise ImportError(f"frit.torch needs PyTorch 2.11 or later, and this is {torch.__version__}")
