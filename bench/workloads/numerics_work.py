"""The operands of the numerical rows, which both sides make from one seed: float64 on the CPU, and float32 on a GPU."""

from typing import Any

import numpy as np
import scipy.sparse

FFT_SHAPES = {"fft": (2**20,), "fft-2d": (1024, 1024), "fft-prime": (1_000_003,), "fft-rows": (16384, 1024)}
RESIDUAL = 1e-5


def heat_step(side: int) -> Any:
    """An implicit step of the heat equation, which CG solves in about a hundred iterations."""
    line = scipy.sparse.diags_array([-1.0, 2.0125, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def adjacency(nodes: int, edges: int, skewed: bool, random: np.random.Generator) -> Any:
    rows = (nodes * random.random(edges) ** (3 if skewed else 1)).astype(np.int32)
    columns = random.integers(nodes, size=edges, dtype=np.int32)
    return scipy.sparse.csr_array((random.standard_normal(edges), (rows, columns)), shape=(nodes, nodes))


def wide_operands(name: str, on_cpu: bool) -> list[Any]:
    random = np.random.default_rng(0)
    if name in FFT_SHAPES:
        return [random.standard_normal(FFT_SHAPES[name]) + 1j * random.standard_normal(FFT_SHAPES[name])]
    if name == "cg":
        return [heat_step(1000), random.standard_normal(1000**2)]
    if name.startswith("spmm"):
        return [adjacency(200_000, 3_200_000, name == "spmm-skewed", random), random.standard_normal((200_000, 128))]
    size = 1024 if name == "svd" else 2048 if on_cpu else 4096
    matrix = random.standard_normal((size, size))
    if name == "svd":
        return [matrix]
    shift = 4 * size**0.5 * np.eye(size)
    return [matrix + matrix.T + shift] if name == "cholesky" else [matrix + shift, random.standard_normal((size, 16))]


def operands(name: str, on_cpu: bool) -> list[Any]:
    wide = wide_operands(name, on_cpu)
    return wide if on_cpu else [x.astype(np.complex64 if x.dtype.kind == "c" else np.float32) for x in wide]
