"""Makes frit PyTorch's accelerator, under the name "frit"."""

import functools

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from . import autocast, cells, device_module, kernels, library_patches, memory, patches, pinning, steps


@functools.cache
def register() -> None:
    _setup_privateuseone_for_python_backend("frit", device_module)
    kernels.register()
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        library = kernels.library("aten", key)
        for op, kernel in (cells.kernels | memory.composite_kernels).items():
            library.impl(op, kernel)
    autocast.register()
    pinning.register()
    steps.register()
    patches.apply()
    library_patches.apply()
    if torch.distributed.is_available():
        from . import distributed

        distributed.register()
    device_module.manual_seed_all(torch.initial_seed())
    # Autograd starts its device threads once, so after an earlier backward pass it has none for frit. None is needed.
    torch.autograd.set_multithreading_enabled(False)
