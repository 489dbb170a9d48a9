"""The array library's rows of the table of operations."""

import math

import numpy as np
import torch
from scipy import stats
from scipy.spatial import distance
from torch.nn import functional as T

import frit
from cases import COMPLEX, FLOATS, ROWS, Case, assigned, binary, positive, reduction, same, total, unary
from frit.nn import functional as F

# Operations that only move elements have one code path for each size of element.
MOVED = ("float32", "bfloat16", "int64", "int8", "bool", "complex64")
ORDERED = ("float32", "float16", "float64", "int64", "int16", "uint8")
SUMMED = ("float32", "bfloat16", "float64", "int64", "int8", "complex64")
WIDE = ("float32", "float64")
MATRICES = [((3, 5),), ((33, 68),)]


def by_numpy(function):
    """A reference without a gradient."""

    def reference(*inputs):
        result = function(*(x.detach().numpy() for x in inputs))
        tensors = tuple(torch.from_numpy(np.array(x)) for x in (result if isinstance(result, tuple) else (result,)))
        return tensors

    return reference


def valued(name, run, function, shapes, dtypes=WIDE, **options):
    return Case(name, run, by_numpy(function), shapes, dtypes, constants=(0, 1, 2), **options)


def moved(name, function, shapes=MATRICES, **options):
    """NumPy, given the positions, says where each element goes, and so where its gradient comes from."""

    def reference(x):
        places = function(np, np.arange(1, x.numel() + 1).reshape(x.shape))
        padded = torch.cat([x.new_zeros(1), x.flatten()])
        return [padded[torch.tensor(np.array(at))] for at in (places if isinstance(places, list | tuple) else [places])]

    return Case(name, lambda x: function(frit, x), reference, shapes, MOVED, **options)


def both(name, function, shapes, dtypes=SUMMED, **options):
    return Case(name, lambda *x: function(frit, *x), lambda *x: function(torch, *x), shapes, dtypes, **options)


def of_complex(name, reference=None, arity=unary):
    case = arity(
        f"complex {name}", reference or getattr(torch, name), getattr(frit, name), dtypes=COMPLEX, special=False
    )
    case.shapes = case.shapes[:2]
    return case


def size(axis):
    return lambda shapes: shapes[0][axis]


def steps(x):
    return (x * 2).round()


def einsum(equation, *shapes):
    return both(
        f"einsum {equation}",
        lambda xp, *x: xp.einsum(equation, *x),
        [shapes],
        (*WIDE, "int64", "complex64"),
        special=False,
    )


def semiring(name, combine, reduce):
    return Case(
        f"semiring {name}",
        lambda a, b: frit.semiring_matmul(a, b, name),
        lambda a, b: reduce(combine(a[..., None], b[..., None, :, :]), -2).to(
            torch.bool if name == "or-and" else a.dtype
        ),
        [((3, 4), (4, 5)), ((2, 33, 70), (70, 17))],
        (*WIDE, "int32"),
        special=False,
    )


def scattering(how, include_self, axis):
    return same(
        f"scatter_reduce {how} along {axis} {'with' if include_self else 'without'} itself",
        lambda x, i, source: x.scatter_reduce(axis, i, source, how, include_self=include_self),
        [((4, 5), (3, 4), (3, 4)), ((33, 70), (33, 68), (33, 68))],
        (*FLOATS[::3], "float16", "int64", "int32"),
        empty=((4, 5), (0, 0), (0, 0)),
        indices={1: size(axis)},
        special=how != "prod",
    )


def distinct_places(xp, i):
    return xp.argsort(i, dim=1, stable=True)


def moment(x, power):
    centred = x - x.mean(-1, keepdim=True)
    return (centred**power).mean(-1) / (centred**2).mean(-1) ** (power / 2)


def distances(metric, **options):
    return valued(
        f"cdist {metric}",
        lambda a, b: frit.cdist(a, b, metric, **options),
        lambda a, b: distance.cdist(a, b, metric.replace("manhattan", "cityblock"), **options),
        [((4, 6), (5, 6)), ((33, 70), (17, 70))],
        special=False,
        draw={0: torch.relu, 1: torch.relu} if metric in ("hamming", "jaccard") else {},
    )


def padding(mode, widths):
    return moved(f"pad {mode} by {widths}", lambda xp, x: xp.pad(x, widths, mode))


LINES = [((3, 5),), ((2, 1030),), ((130, 70),), ((1, 9001),), ((3, 2820),)]
PAIRS = [((4, 6), (5, 6)), ((2, 33, 70), (17, 70))]

ELEMENTWISE = [
    unary("cbrt", lambda x: x.sign().detach() * x.abs() ** (1 / 3) + 0 * x.nan_to_num(0, 0, 0) + x.where(x != x, 0)),
    unary("exp2"),
    unary("positive"),
    unary("signbit", dtypes=FLOATS, special=False),
    unary("angle", lambda x: torch.atan2(torch.zeros_like(x), x)),
    unary("nan_to_num", lambda x: x.nan_to_num(1, 2, -3), lambda x: frit.nan_to_num(x, 1, 2, -3)),
    binary("hypot"),
    binary("logaddexp"),
    binary(
        "isclose", lambda a, b: torch.isclose(a, b, 0.5, 0.25), lambda a, b: frit.isclose(a, b, 0.5, 0.25), dtypes=WIDE
    ),
    binary("complex", dtypes=WIDE),
    *map(of_complex, ["negative", "abs", "angle", "conj", "real", "imag", "square", "reciprocal", "sqrt", "rsqrt"]),
    *map(of_complex, ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "sinh", "cosh"]),
    *map(of_complex, ["tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"]),
    of_complex("sign", torch.sgn),
    *(of_complex(name, arity=binary) for name in ["add", "subtract", "multiply", "divide", "pow", "not_equal"]),
    same("complex with real", lambda z: z * z.real + 2j / (1 + z.imag**2) - z / 3, MATRICES, COMPLEX, special=False),
    same("complex matmul", lambda a, b: a @ b, [((3, 4), (4, 5)), ((2, 33, 20), (20,))], COMPLEX, special=False),
    *(
        reduction(
            name,
            1,
            getattr(torch, name),
            shapes=ROWS[:1] + ROWS[2:3],
            label=" of complex",
            dtypes=COMPLEX,
            special=False,
        )
        for name in ["sum", "mean", "prod"]
    ),
    reduction(
        "var",
        1,
        lambda x, **axes: x.var(correction=0, **axes),
        shapes=ROWS[:2],
        label=" of complex",
        dtypes=COMPLEX,
        special=False,
    ),
]

SHAPES = [
    moved("split", lambda xp, x: xp.split(x, [1, 3], 1)[::-1]),
    moved("split evenly", lambda xp, x: xp.split(x, 3)),
    moved("unstack", lambda xp, x: xp.unstack(x, axis=1)[1:3]),
    moved("tile", lambda xp, x: xp.tile(x, (2, 1, 3)), empty=((0, 2),), scalar=True),
    moved("repeat", lambda xp, x: xp.repeat(x, 3, axis=0), empty=((0, 2),)),
    moved("repeat each by its own count", lambda xp, x: xp.repeat(x, xp.arange(x.shape[1]) % 3, axis=1)),
    moved("roll", lambda xp, x: xp.roll(x, (1, -7), axis=(0, 1)), empty=((0, 2),)),
    moved("roll flat", lambda xp, x: xp.roll(x, 4), scalar=True),
    moved("flip", lambda xp, x: xp.flip(x, axis=1), empty=((0, 2),)),
    moved("moveaxis", lambda xp, x: xp.moveaxis(x, (0, 1), (2, 0)), ROWS[:1]),
    moved("meshgrid", lambda xp, x: xp.meshgrid(x[0], x[:, 1], x[1, :2])),
    moved("broadcast_arrays", lambda xp, x: xp.broadcast_arrays(x[0], x[:, :1])),
    moved("tril", lambda xp, x: xp.tril(x, k=1), empty=((0, 2),)),
    moved("triu", lambda xp, x: xp.triu(x, k=-1), ROWS[:2]),
    moved("diag of a matrix", lambda xp, x: xp.diag(x, 1)),
    moved("diag of a vector", lambda xp, x: xp.diag(x[0], -2)),
    moved("diagflat", lambda xp, x: xp.diagflat(x, 1), MATRICES[:1], scalar=True),
    moved("diagonal", lambda xp, x: xp.diagonal(x, -1, 2, 0), ROWS[:2]),
    padding("constant", ((1, 2), (0, 3))),
    *(padding(mode, ((7, 1), (2, 11))) for mode in ["reflect", "symmetric", "edge", "wrap"]),
    *(
        Case(
            f"functional pad {mode}",
            lambda x, m=mode: F.pad(x, (2, -1, 0, 1), m),
            lambda x, m=mode: T.pad(x, (2, -1, 0, 1), m),
            ROWS[:1],
        )
        for mode in ["constant", "replicate"]
    ),
    both("chunk", lambda xp, x: xp.chunk(x, 2, dim=1)[::-1], MATRICES, MOVED),
    Case("unfold", lambda x: frit.unfold(x, 1, 3, 2), lambda x: x.unfold(1, 3, 2), MATRICES, MOVED),
]

INDEXING = [
    same(
        "index by two tensors",
        lambda x, i, j: x[i, :, j - 2],
        [((3, 4, 5), (2, 1), (6,)), ((33, 9, 70), (40,), (40,))],
        MOVED,
        indices={1: size(0), 2: size(2)},
    ),
    same(
        "index within",
        lambda x, i: x[1:, None, i, ::2],
        [((3, 4, 5), (2, 3)), ((3, 70, 33), (130,))],
        MOVED,
        empty=((3, 4, 5), (0,)),
        indices={1: size(1)},
    ),
    same(
        "index by a mask",
        lambda x, i: x[:, i > 0],
        [((3, 4, 5), (4, 5)), ((2, 70, 33), (70,))],
        MOVED,
        empty=((3, 0), (0,)),
        indices={1: lambda _: 3},
    ),
    same("assign by a list", assigned((slice(None), [3, -5, 1])), [((3, 5), (3,)), ((33, 68), (33, 3))], MOVED),
    same(
        "assign by a mask",
        lambda x, i, y: assigned(i > 0)(x, y),
        [((3, 5), (3, 5), ()), ((33, 68), (33,), (68,))],
        MOVED,
        indices={1: lambda _: 2},
    ),
    same(
        "assign to each of a mask",
        lambda x, i: assigned(i > 0)(x, x[i > 0].flip(0)),
        [((3, 5), (3, 5)), ((33, 68), (33,))],
        MOVED,
        indices={1: lambda _: 2},
    ),
    Case(
        "take_along_axis",
        lambda x, i: frit.take_along_axis(x, i, axis=1),
        lambda x, i: torch.take_along_dim(x, i, 1),
        [((3, 5), (1, 7)), ((1, 68), (33, 70))],
        MOVED,
        indices={1: size(1)},
    ),
    both("take flat", lambda xp, x, i: xp.take(x, i), [((3, 5), (2, 4))], MOVED, indices={1: lambda _: 15}),
    both("index_select", lambda xp, x, i: xp.index_select(x, 1, i), [((3, 5), (7,))], MOVED, indices={1: size(1)}),
    Case(
        "gather_nd",
        frit.gather_nd,
        lambda x, i: x[i[..., 0], i[..., 1]],
        [((3, 3, 5), (2, 4, 2))],
        MOVED,
        indices={1: size(0)},
    ),
    Case(
        "gather_nd in batches",
        lambda x, i: frit.gather_nd(x, i, 1),
        lambda x, i: x[torch.arange(3)[:, None], i[..., 0]],
        [((3, 4, 5), (3, 6, 1))],
        MOVED,
        indices={1: size(1)},
    ),
    both("put", lambda xp, x, y: xp.put(x.clone(), xp.asarray([7, 0, -1]), y), [((3, 5), (3,))], MOVED),
    both(
        "scatter",
        lambda xp, x, i, y: xp.scatter(x, 1, distinct_places(xp, i), y),
        [((3, 5), (2, 4), (2, 4)), ((33, 70), (33, 67), (33, 67))],
        MOVED,
        indices={1: size(1)},
    ),
    *(
        scattering(how, i % 2 == axis, axis)
        for i, how in enumerate(["sum", "prod", "mean", "amax", "amin"])
        for axis in [0, 1]
    ),
    both(
        "masked_fill", lambda xp, x, i: xp.masked_fill(x, i > 0, 1), [((3, 5), (5,))], MOVED, indices={1: lambda _: 2}
    ),
    both(
        "masked_select",
        lambda xp, x, i: xp.masked_select(x, i > 0),
        [((3, 5), (5,)), ((70, 130), (70, 130))],
        MOVED,
        indices={1: lambda _: 2},
    ),
    valued("nonzero", frit.nonzero, np.nonzero, [*LINES, *ROWS[:1]], ORDERED, empty=((0, 3),), draw={0: steps}),
    Case(
        "one_hot",
        lambda i: F.one_hot(i, 7),
        lambda i: T.one_hot(i, 7),
        MATRICES,
        ("int64",),
        ((0,),),
        True,
        False,
        indices={0: lambda _: 7},
    ),
    Case(
        "bincount",
        lambda i: frit.bincount(i, minlength=9),
        lambda i: i.bincount(minlength=9),
        [((5,),), ((3000,),)],
        ("int64",),
        ((0,),),
        special=False,
        indices={0: lambda _: 20},
    ),
    Case(
        "bincount with weights",
        lambda w, i: frit.bincount(i, w),
        lambda w, i: w.new_zeros(int(i.max()) + 1).index_add(0, i, w),
        [((5,), (5,)), ((3000,), (3000,))],
        indices={1: lambda _: 20},
    ),
]

ORDER = [
    *(
        Case(
            f"sort along {axis}{' descending' * down}",
            lambda x, axis=axis, down=down: (
                frit.sort(x, axis=axis, descending=down),
                frit.argsort(x, axis=axis, descending=down),
            ),
            lambda x, axis=axis, down=down: x.sort(dim=axis, descending=down, stable=True),
            LINES,
            (*ORDERED, "bool"),
            ((0, 3),),
        )
        for axis, down in [(1, False), (1, True), (0, False)]
    ),
    *(
        Case(
            f"topk {k}{' smallest' * (not top)}",
            lambda x, k=k, top=top: frit.topk(x, k, largest=top),
            lambda x, k=k, top=top: [part[:, :k] for part in x.sort(dim=1, descending=top, stable=True)],
            LINES,
            ORDERED,
            ((0, 4),),
        )
        for k, top in [(1, True), (4, True), (3, False)]
    ),
    valued(
        "unique",
        frit.unique_all,
        lambda x: tuple(np.unique(x, True, True, True, equal_nan=False)),
        LINES[:3],
        ORDERED,
        empty=((0, 3),),
        scalar=True,
        draw={0: steps},
    ),
    *(
        valued(
            f"searchsorted {side}",
            lambda a, v, s=side: frit.searchsorted(frit.sort(a), v, side=s),
            lambda a, v, s=side: np.searchsorted(np.sort(a), v, s),
            [((5,), (3, 4)), ((1030,), (70,))],
            ORDERED,
            empty=((0,), (3,)),
            draw={0: steps, 1: steps},
        )
        for side in ["left", "right"]
    ),
    valued(
        "isin",
        frit.isin,
        np.isin,
        [((3, 5), (4,)), ((130,), (7, 10))],
        ORDERED,
        empty=((3,), (0,)),
        draw={0: steps, 1: steps},
    ),
    *(
        Case(
            f"cumsum along {axis}",
            lambda x, axis=axis: frit.cumsum(x, axis),
            lambda x, axis=axis: total(torch.cumsum)(x, dim=axis),
            ROWS,
            (*SUMMED, "uint8", "bool"),
            ((2, 0, 3),),
        )
        for axis in [0, 1, 2]
    ),
    Case(
        "cumprod",
        lambda x: frit.cumprod(x, 1),
        lambda x: x.cumprod(1),
        [((3, 5),), ((2, 40, 33),), ((2, 2100),)],
        SUMMED[:1] + SUMMED[2:3],
        ((0, 3),),
        draw={0: lambda x: (x / 30).exp() * x.sign()},
        special=False,
    ),
    Case(
        "cummax", lambda x: frit.cummax(x, 1).values, lambda x: x.cummax(1).values, [((3, 7),), ((2, 2100),)], ORDERED
    ),
    Case("cummin indices", lambda x: frit.cummin(x, 0).indices, lambda x: x.cummin(0).indices, [((40, 3),)], ORDERED),
    Case(
        "logcumsumexp",
        lambda x: frit.logcumsumexp(x, 1),
        lambda x: x.logcumsumexp(1),
        [((3, 7),), ((2, 100),)],
        ("float32", "float64", "bfloat16"),
        special=False,
    ),
    Case("cumprod of any", lambda x: frit.cumprod(x, 1), lambda x: x.cumprod(1), [((3, 7),)], SUMMED),
    valued(
        "cumulative_sum",
        lambda x: frit.cumulative_sum(x, axis=1, include_initial=True),
        lambda x: np.cumulative_sum(x, axis=1, include_initial=True),
        MATRICES,
        empty=((2, 0),),
    ),
    valued(
        "cumulative_prod",
        lambda x: frit.cumulative_prod(x, axis=0, include_initial=True),
        lambda x: np.cumulative_prod(x, axis=0, include_initial=True),
        MATRICES[:1],
    ),
    both("diff", lambda xp, x: xp.diff(x, 2), MATRICES, (*WIDE, "int8", "bool", "complex64"), empty=((3, 0),)),
    reduction("logsumexp", 1, torch.logsumexp, shapes=ROWS[:3], empty=((2, 0, 3),)),
    valued(
        "count_nonzero",
        lambda x: frit.count_nonzero(x, axis=1),
        lambda x: np.count_nonzero(x, 1),
        MATRICES,
        ORDERED,
        draw={0: steps},
    ),
]

PRODUCTS = [
    einsum("ij,jk", (3, 4), (4, 5)),
    einsum("bhqd,bhkd->bqhk", (2, 3, 4, 5), (2, 3, 6, 5)),
    einsum("ab,bc,cd,de->ea", (9, 2), (2, 17), (17, 3), (3, 8)),
    einsum("iij,...j->i...", (3, 3, 4), (2, 5, 4)),
    einsum("...i,...i,k->...", (2, 1, 4), (3, 4), (5,)),
    einsum("ii", (4, 4)),
    einsum("i,j->ji", (3,), (4,)),
    Case(
        "tensordot",
        lambda a, b: frit.tensordot(a, b, axes=([2, 0], [0, 1])),
        lambda a, b: torch.tensordot(a, b, ([2, 0], [0, 1])),
        [((3, 4, 5), (5, 3, 2))],
        SUMMED,
        ((0, 4, 5), (5, 0, 2)),
        special=False,
    ),
    Case(
        "vecdot",
        frit.vecdot,
        lambda a, b: (a.conj() * b).sum(-1).to(a.dtype),
        [((3, 1, 5), (4, 5)), ((33, 70), (70,))],
        SUMMED,
        ((3, 0), (0,)),
    ),
    Case(
        "kron",
        frit.kron,
        lambda a, b: torch.kron(a.contiguous(), b.contiguous()),
        [((2, 3), (4, 2, 5))],
        SUMMED,
        ((0, 2), (3,)),
        True,
    ),
    Case(
        "int_matmul",
        frit.int_matmul,
        lambda a, b: a.int() @ b.int(),
        [((3, 4), (4, 5)), ((2, 33, 2100), (2100, 17))],
        ("int8",),
        ((3, 0), (0, 2)),
        draw={0: lambda x: x * 7},
    ),
    semiring("min-plus", torch.add, torch.amin),
    semiring("max-plus", torch.add, torch.amax),
    semiring("max-min", torch.minimum, torch.amax),
    semiring("min-max", torch.maximum, torch.amin),
    semiring("plus-max", torch.maximum, torch.sum),
    semiring("or-and", torch.logical_and, torch.any),
]

STATISTICS = [
    Case("skew", lambda x: frit.skew(x, -1), lambda x: moment(x, 3), MATRICES, special=False),
    Case("kurtosis", lambda x: frit.kurtosis(x, -1), lambda x: moment(x, 4) - 3, MATRICES, special=False),
    valued(
        "skew without bias",
        lambda x: frit.skew(x, 1, False),
        lambda x: stats.skew(x, 1, False),
        MATRICES,
        special=False,
    ),
    valued(
        "kurtosis without bias",
        lambda x: frit.kurtosis(x, 1, False, False),
        lambda x: stats.kurtosis(x, 1, False, False),
        MATRICES,
        special=False,
    ),
    Case(
        "quantile",
        lambda x: frit.quantile(x, [0.1, 0.5, 1], 1),
        lambda x: x.quantile(x.new_tensor([0.1, 0.5, 1]), 1),
        LINES[:3],
        WIDE,
        special=False,
    ),
    *(
        valued(
            f"percentile {how}",
            lambda x, how=how: frit.percentile(x, 37.5, (0, 2), method=how, keepdims=True),
            lambda x, how=how: np.percentile(x, 37.5, (0, 2), method=how, keepdims=True),
            ROWS[:2],
            special=False,
        )
        for how in ["linear", "lower", "higher", "nearest", "midpoint"]
    ),
    valued(
        "median",
        lambda x: frit.median(x, 1),
        lambda x: np.median(x, 1),
        LINES[:3],
        (*WIDE, "float16"),
        draw={0: positive},
    ),
    valued(
        "mode",
        lambda x: frit.mode(x, 1),
        lambda x: tuple(stats.mode(x, 1)),
        LINES[:3],
        ORDERED,
        special=False,
        draw={0: steps},
    ),
    valued(
        "histogram",
        lambda x: frit.histogram(x, 8, (-2, 2)),
        lambda x: np.histogram(x, 8, (-2, 2)),
        LINES[:3],
        empty=((0,),),
        draw={0: steps},
    ),
    valued(
        "histogram with weights",
        lambda x, w: frit.histogram(x, [-1.5, 0, 0.25, 3], density=True, weights=w),
        lambda x, w: np.histogram(x, [-1.5, 0, 0.25, 3], density=True, weights=w),
        [((33, 68),) * 2],
        special=False,
        draw={1: positive},
    ),
    both("cov", lambda xp, x: xp.cov(x), MATRICES, (*WIDE, "complex64"), special=False),
    both("corrcoef", lambda xp, x: xp.corrcoef(x) * (1 - xp.eye(len(x))), MATRICES, WIDE, special=False),
    valued(
        "cov with weights",
        lambda x, y, w: frit.cov(x.T, y.T, False, ddof=2, aweights=w),
        lambda x, y, w: np.cov(x, y, ddof=2, aweights=w),
        [((4, 33), (2, 33), (33,))],
        special=False,
        draw={2: positive},
    ),
    *(
        distances(metric)
        for metric in [
            "euclidean",
            "sqeuclidean",
            "manhattan",
            "cosine",
            "hamming",
            "jaccard",
            "chebyshev",
            "correlation",
        ]
    ),
    distances("minkowski", p=1.5),
    *(
        Case(
            f"cdist with p {p}",
            lambda a, b, p=p: frit.cdist(a, b, p=p),
            lambda a, b, p=p: torch.linalg.vector_norm(a[..., None, :] - b, p, -1),
            PAIRS,
            WIDE,
            ((0, 6), (5, 6)),
            special=False,
        )
        for p in [1, 2, 3, math.inf]
    ),
    valued(
        "pdist", lambda x: frit.pdist(x, "manhattan"), lambda x: distance.pdist(x, "cityblock"), MATRICES, special=False
    ),
    valued("squareform", frit.squareform, distance.squareform, [((6,),), ((528,),)], ORDERED, empty=((0,),)),
]

CASES = ELEMENTWISE + SHAPES + INDEXING + ORDER + PRODUCTS + STATISTICS
