"""Says what to write for a name that only PyTorch or NumPy has."""

from typing import NoReturn

# No aliases, since the array API's namespace is to have one name for each thing.
INSTEAD = {
    "tensor as_tensor from_numpy array": "frit.asarray",
    "cat concatenate": "frit.concat",
    "permute": "frit.permute_dims",
    "transpose": "frit.permute_dims, or the method transpose",
    "unsqueeze": "frit.expand_dims",
    "unbind": "frit.unstack",
    "clamp": "frit.clip",
    "mm bmm": "frit.matmul",
    "dot": "frit.matmul or frit.vecdot",
    "outer": "frit.linalg.outer",
    "norm": "frit.linalg.vector_norm or frit.linalg.matrix_norm",
    "softmax": "frit.nn.functional.softmax",
    "log_softmax": "frit.nn.functional.log_softmax",
    "rand_like": "frit.rand(x.shape, dtype=x.dtype, device=x.device)",
    "randn_like": "frit.randn(x.shape, dtype=x.dtype, device=x.device)",
    "randperm": "frit.random.permutation",
    "long": "frit.int64",
    "half": "frit.float16",
    "float": "frit.float32 or frit.float64",
    "double": "frit.float64",
    "device": "frit.Device",
    "cuda": "frit.best_device(), frit.devices() or frit.synchronize()",
    "utils": "frit.data or frit.checkpoint",
    "inference_mode": "frit.no_grad",
    "jit": "frit.compile, or the model as it is: frit fuses and caches its kernels unasked",
}


def refuse(name: str) -> NoReturn:
    advice = (f"; use {instead}" for names, instead in INSTEAD.items() if name in names.split())
    raise AttributeError(f"module 'frit' has no attribute {name!r}{next(advice, '')}")
