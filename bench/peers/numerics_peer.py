"""The peer's side of the numerical rows: SciPy on the CPU, and PyTorch on a GPU."""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.sparse.linalg
import torch

from timing import serve_blocks
from workloads.numerics_work import RESIDUAL, operands


def conjugate_gradients(matrix: Any, b: Any) -> Any:
    """PyTorch has no CG of its own. This one waits for the device only every tenth iteration."""
    x, residual, direction, squared = torch.zeros_like(b), b.clone(), b.clone(), b @ b
    goal = RESIDUAL**2 * float(squared)
    while float(squared) > goal:
        for _ in range(10):
            image = matrix @ direction
            step = squared / (direction @ image)
            x.addcmul_(direction, step)
            residual.addcmul_(image, step, value=-1)
            before, squared = squared, residual @ residual
            direction = torch.addcmul(residual, direction, squared / before)
    return x


SCIPY: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["fft", "fft-prime", "fft-rows"], lambda x: scipy.fft.fft(x, workers=-1)),
    "fft-2d": lambda x: scipy.fft.fft2(x, workers=-1),
    "cholesky": lambda a: scipy.linalg.cholesky(a, lower=True),
    "solve": lambda a, b: scipy.linalg.solve(a, b, assume_a="gen"),
    "svd": lambda a: scipy.linalg.svd(a)[1],
    "cg": lambda a, b: scipy.sparse.linalg.cg(a, b, rtol=RESIDUAL)[0],
    **dict.fromkeys(["spmm", "spmm-skewed"], lambda a, b: a @ b),
}
PYTORCH: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["fft", "fft-prime", "fft-rows"], torch.fft.fft),
    "fft-2d": torch.fft.fft2,
    "cholesky": torch.linalg.cholesky,
    "solve": torch.linalg.solve,
    "svd": lambda a: torch.linalg.svd(a)[1],
    "cg": conjugate_gradients,
    **dict.fromkeys(["spmm", "spmm-skewed"], lambda a, b: a @ b),
}


def on_gpu(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return torch.tensor(x, device="cuda")
    return torch.sparse_csr_tensor(*map(on_gpu, (x.indptr, x.indices, x.data)), size=x.shape)


def serve(name: str, path: str, device: str) -> None:
    on_cpu = device == "cpu"
    call = (SCIPY if on_cpu else PYTORCH)[name]
    given = [x if on_cpu else on_gpu(x) for x in operands(name, on_cpu)]
    expected = call(*given) if on_cpu else call(*given).cpu().numpy()
    error = np.linalg.norm(np.load(path) - expected) / np.linalg.norm(expected)
    if not error < (1e-3 if name == "cg" else 1e-12 if on_cpu else 2e-4):
        sys.exit(f"{name}: frit's result differs from the peer's by {error:.2g}")
    facts = {"library": "SciPy", "version": scipy.__version__} if on_cpu else {"version": torch.__version__}
    serve_blocks(lambda _: call(*given), (lambda: None) if on_cpu else torch.cuda.synchronize, json.dumps(facts))
