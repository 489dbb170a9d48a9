"""Writes docs/tensors/support.md by calling every array function with every dtype on the CPU and on WebGPU."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import frit
from frit import Tensor
from frit.nn import functional as F

PAGE = Path(__file__).parents[1] / "docs/tensors/support.md"
HEADING = """# Support by device and dtype

`./dev run python tools/support_table.py` writes this page by calling each function, and a test keeps it current. Where
there is a GPU, the test also checks that it takes what the CPU takes.

● is every device, and ○ the CPU, CUDA, and Vulkan where the GPU has float64. An empty cell is a `DTypeError`.
The dtype is that of the data, or for a function that creates a tensor, of its result. None of them takes a CPU
fallback. The numerical routines that do are listed with [linear algebra](../numerics/linalg.md#devices),
[matrix functions](../numerics/matrix-functions.md), [special functions](../numerics/special.md#kernels) and
[sparse solvers](../numerics/solvers.md#direct-solvers).
"""
MODULES = (
    "creation",
    "elementwise",
    "indexing",
    "manipulation",
    "products",
    "reduction",
    "sorting",
    "statistics",
)
WITHOUT_DTYPE = ("manual_seed", "broadcast_shapes")

Call = Callable[[Tensor], Any]


def positions(x: Tensor, *shape: int) -> Tensor:
    return frit.zeros(shape, dtype=frit.int64, device=x.device)


def mask(x: Tensor) -> Tensor:
    return frit.eye(2, dtype=frit.bool, device=x.device)


def made(function: Callable[..., Tensor], *arguments: Any) -> Call:
    return lambda x: function(*arguments, dtype=x.dtype, device=x.device)


def given(function: Callable[..., Any], *arguments: Any, **options: Any) -> Call:
    return lambda x: function(x, *arguments, **options)


def windowed(function: Callable[..., Any]) -> Call:
    def call(x: Tensor) -> Any:
        signals = x.reshape((1,) * (int(function.__name__[-2]) + 1) + (4,))
        return function(signals, signals if function.__name__.startswith("conv") else 1)

    return call


# Each gets a 2 x 2 tensor. A function that is not listed gets it for each argument that it needs.
CALLS: dict[str, Call] = {
    **{
        name: made(getattr(frit, name), (2,))
        for name in ("zeros", "ones", "empty", "rand", "randn", "uniform", "normal")
    },
    **{
        name: given(getattr(frit, name), 1) for name in ("full_like", "topk", "chunk", "split", "repeat", "roll", "pad")
    },
    **{name: given(getattr(frit, name), axis=0) for name in ("cumulative_sum", "cumulative_prod")},
    **{name: given(getattr(frit, name), (1, 0)) for name in ("permute_dims", "tile")},
    **{name: given(getattr(frit, name), 0.5) for name in ("quantile", "percentile")},
    "full": made(frit.full, (2,), 1),
    "eye": made(frit.eye, 2),
    "arange": made(frit.arange, 2),
    "linspace": made(frit.linspace, 0, 1, 2),
    "randint": made(frit.randint, 0, 2, (2,)),
    "multinomial": given(frit.multinomial, 1),
    "where": lambda x: frit.where(mask(x), x, x),
    "clip": lambda x: frit.clip(x, x, x),
    "bitcast": lambda x: frit.bitcast(x, x.dtype),
    "take": lambda x: frit.take(x, positions(x, 1)),
    "take_along_axis": lambda x: frit.take_along_axis(x, positions(x, 2, 1)),
    "gather": lambda x: frit.gather(x, 0, positions(x, 1, 2)),
    "gather_nd": lambda x: frit.gather_nd(x, positions(x, 1, 2)),
    "index_select": lambda x: frit.index_select(x, 0, positions(x, 1)),
    "put": lambda x: frit.put(x.clone(), positions(x, 2), x[0]),
    "scatter": lambda x: frit.scatter(x, 0, positions(x, 1, 2), x),
    "scatter_reduce": lambda x: frit.scatter_reduce(x, 0, positions(x, 1, 2), x, "sum"),
    "masked_fill": lambda x: frit.masked_fill(x, mask(x), True),
    "masked_select": lambda x: frit.masked_select(x, mask(x)),
    "one_hot": given(frit.one_hot, 2),
    "bincount": lambda x: frit.bincount(x[0]),
    "reshape": given(frit.reshape, (4,)),
    "moveaxis": given(frit.moveaxis, 0, 1),
    "unfold": given(frit.unfold, 0, 1),
    "broadcast_to": given(frit.broadcast_to, (3, 2, 2)),
    "broadcast_arrays": frit.broadcast_arrays,
    "meshgrid": lambda x: frit.meshgrid(x[0], x[1]),
    "concat": lambda x: frit.concat([x, x]),
    "stack": lambda x: frit.stack([x, x]),
    "grouped_matmul": lambda x: frit.grouped_matmul(x, x[None], positions(x, 2)[:1]),
    "scaled_matmul": lambda x: frit.scaled_matmul(x, x, 1, 1),
    "semiring_matmul": lambda x: frit.semiring_matmul(x, x, "or-and" if x.dtype == frit.bool else "min-plus"),
    "einsum": lambda x: frit.einsum("ij,jk", x, x),
    "searchsorted": lambda x: frit.searchsorted(x[0], x),
    "squareform": lambda x: frit.squareform(x[0, :1]),
}
LAYER_CALLS: dict[str, Call] = {
    "softmax": given(F.softmax, 0),
    "log_softmax": given(F.log_softmax, 0),
    "cross_entropy": lambda x: F.cross_entropy(x, positions(x, 2)),
    "pad": given(F.pad, (1, 1)),
    "embedding": lambda x: F.embedding(positions(x, 2), x),
    "layer_norm": given(F.layer_norm, 2),
    "rms_norm": given(F.rms_norm, 2),
    **{name: windowed(getattr(F, name)) for name in F.__all__ if name.startswith("conv") or "pool" in name},
    "batch_norm": given(F.batch_norm, None, None, training=True),
    "instance_norm": lambda x: F.instance_norm(x[None]),
    "group_norm": given(F.group_norm, 1),
    "nll_loss": lambda x: F.nll_loss(x, positions(x, 2)),
    "prelu": lambda x: F.prelu(x, x[0]),
    "threshold": given(F.threshold, 1, 1),
    "dropout2d": lambda x: F.dropout2d(x[None, None]),
    "grid_sample": lambda x: F.grid_sample(x[None, None], x[None, None]),
    "affine_grid": lambda x: F.affine_grid(x[None, :, [0, 1, 0]], (1, 1, 2, 2)),
    "nms": lambda x: F.nms(x[:, [0, 1, 0, 1]], x[0], 0.5),
    "interpolate": lambda x: F.interpolate(x[None], 3),
}


def call_of(function: Callable[..., Any]) -> Call:
    parameters = inspect.signature(function).parameters.values()
    needed = sum(each.default is each.empty and each.kind != each.VAR_KEYWORD for each in parameters)
    return lambda x: function(*[x] * needed)


def functions() -> dict[str, Call]:
    names = [name for module in MODULES for name in sys.modules[f"frit._{module}"].__all__]
    names = [name for name in names if name.islower() and name not in WITHOUT_DTYPE]
    calls = {name: CALLS.get(name) or call_of(getattr(frit, name)) for name in names}
    for name, function in vars(F).items():
        is_ours = inspect.isfunction(function) and function.__module__.startswith("frit.nn")
        if is_ours and not name.startswith("_"):
            calls[f"F.{name}"] = LAYER_CALLS.get(name) or call_of(function)
    return calls


def tensors_in(result: Any) -> list[Tensor]:
    return [each for each in (result if isinstance(result, tuple | list) else [result]) if isinstance(each, Tensor)]


def takes(call: Call, dtype: frit.DType, device: str, run: bool) -> bool:
    try:
        results = tensors_in(call(frit.ones((2, 2), dtype=dtype, device=device)))
    except frit.DTypeError:
        return False
    if run:
        frit.eval(*results)
    return True


def support(device: str, run: bool = False) -> dict[str, list[bool]]:
    """Whether each function takes each dtype. A call checks that at once; `run` also runs its kernels."""
    return {name: [takes(call, dtype, device, run) for dtype in frit.DType] for name, call in functions().items()}


def has_gradient(call: Call) -> bool:
    try:
        return any(result.requires_grad for result in tensors_in(call(frit.ones((2, 2), requires_grad=True))))
    except frit.DTypeError:
        return False


def page() -> str:
    on_cpu, on_webgpu = support("cpu", run=True), support("webgpu")
    marks = {(True, True): "●", (True, False): "○", (False, False): ""}
    cells = {name: [marks[pair] for pair in zip(on_cpu[name], on_webgpu[name], strict=True)] for name in on_cpu}
    # Dtypes that every function treats alike share a column, and functions with the same cells a row.
    columns = defaultdict(list)
    for position, dtype in enumerate(frit.DType):
        columns[tuple(row[position] for row in cells.values())].append(dtype.name)
    rows = defaultdict(list)
    for position, (name, call) in enumerate(functions().items()):
        rows[*(column[position] for column in columns), "yes" if has_gradient(call) else ""].append(f"`{name}`")
    table = [["Functions (`F` is `nn.functional`)", *(", ".join(names) for names in columns.values()), "Gradient"]]
    table.append(["---"] + [":-:"] * (len(columns) + 1))
    table += [[", ".join(sorted(names)), *row] for row, names in sorted(rows.items(), reverse=True)]
    return HEADING + "\n" + "".join(f"| {' | '.join(row)} |\n" for row in table)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
