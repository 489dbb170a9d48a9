"""frit's side of the numerical rows: `numerics.py DEVICE NAME FILE` writes one result to FILE, and times blocks."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import frit
from timing import serve_blocks
from workloads.numerics_work import RESIDUAL, operands

CALLS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["fft", "fft-prime", "fft-rows"], frit.fft.fft),
    "fft-2d": frit.fft.fft2,
    "cholesky": frit.linalg.cholesky,
    "solve": frit.linalg.solve,
    "svd": lambda a: frit.linalg.svd(a).S,
    "cg": lambda a, b: frit.sparse.linalg.cg(a, b, rtol=RESIDUAL).x,
    **dict.fromkeys(["spmm", "spmm-skewed"], lambda a, b: a @ b),
}


def from_host(x: Any) -> Any:
    return frit.asarray(x) if isinstance(x, np.ndarray) else frit.sparse.from_scipy(x)


def main(device: str, name: str, path: str) -> None:
    frit.set_default_device(device)
    given = [from_host(x) for x in operands(name, device == "cpu")]
    with open(path, "wb") as file:
        np.save(file, CALLS[name](*given).numpy())
    serve_blocks(lambda _: frit.eval(CALLS[name](*given)), frit.synchronize)


if __name__ == "__main__":
    main(*sys.argv[1:])
