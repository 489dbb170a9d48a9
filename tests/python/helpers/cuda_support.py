"""Compiles kernels for CUDA without a GPU."""

import pytest

import frit

CUDA = next(info for info in frit.devices() if info.device.type == "cuda")
HAS_COMPILER = "NVRTC" not in CUDA.description and "without the headers" not in CUDA.description


def compiles(work, architecture=90):
    """Runs `work` on the CPU, with its kernels compiled for CUDA too; or checks that a missing compiler is named."""
    frit.synchronize()
    frit.set_cuda_precompile(architecture)
    if HAS_COMPILER:
        frit.eval(*work())
    else:
        with pytest.raises(frit.DeviceError, match=r"NVRTC is missing|without the headers"):
            frit.eval(*work(), frit.ones(3).exp())
        frit.set_cuda_precompile(0)


def passes_as_planned_for_cuda(check, *arguments):
    """Like `compiles`, for a check that reads its own results."""

    def work():
        if HAS_COMPILER:
            check(*arguments)
        return []

    compiles(work)
