"""Makes frit PyTorch's accelerator, under the name "frit"."""

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from .. import _core, _torch
from . import autocast, device_module, kernels


def _flush(*_: object) -> None:
    _torch.recorded(lambda: _core.eval([]))


def register() -> None:
    _setup_privateuseone_for_python_backend("frit", device_module)
    kernels.register()
    autocast.register()
    device_module.manual_seed_all(torch.initial_seed())
    register_optimizer_step_pre_hook(lambda *_: _torch.expect_flush())
    register_optimizer_step_post_hook(_flush)
