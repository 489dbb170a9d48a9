"""`torch.frit`, which is to the frit device what `torch.cuda` is to CUDA."""

from typing import Any

import torch

from .. import _core, _torch


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def synchronize(device: Any = None) -> None:
    _torch.recorded(_core.synchronize)


def manual_seed_all(seed: int) -> None:
    _core.manual_seed(seed % 2**64)


def get_amp_supported_dtype() -> list[Any]:
    return [torch.float16, torch.bfloat16]
