"""The parts of `frit.torch`. Only these modules import PyTorch."""
