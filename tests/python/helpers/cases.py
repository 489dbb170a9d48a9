"""The table of operations. A new operation gets a row here, and test_table.py does the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.nn import functional as T

import frit
from frit.nn import functional as F

FLOATS = ("float32", "float16", "bfloat16", "float64")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int64", "int32", "uint8")  # test_dtypes.py has the others, for which PyTorch has few operations.
NUMBERS = FLOATS + INTEGERS
BITS = (*INTEGERS, "bool")
ALL = (*NUMBERS, "bool")


@dataclass
class Case:
    name: str
    run: Callable
    reference: Callable
    shapes: list  # Each item has one shape for each input.
    dtypes: tuple = FLOATS
    empty: tuple | None = None
    scalar: bool = False  # Whether zero-rank inputs make sense.
    special: bool = True  # Whether NaN and infinity have one right answer.
    draw: dict = field(default_factory=dict)  # By input: turns normal draws into its domain.
    indices: dict = field(default_factory=dict)  # By input: the function of the shapes that bounds these int64 values.
    constants: tuple = ()  # The inputs that get no gradient.

    def differentiates(self, position, tensor):
        return (tensor.is_floating_point() or tensor.is_complex()) and position not in self.constants


def positive(x):
    return x.abs() + 0.25


def within_one(x):
    return x.tanh() * 0.95


def unary(name, reference=None, run=None, **options):
    shapes = [((3, 5),), ((1027,),), ((33, 68),), ((2, 1, 3, 2, 1, 2, 3, 4),)]
    return Case(
        name,
        run or getattr(frit, name),
        reference or getattr(torch, name),
        shapes,
        empty=((0, 3),),
        scalar=True,
        **options,
    )


def binary(name, reference=None, run=None, **options):
    shapes = [((3, 5), (3, 5)), ((17, 1, 64), (5, 1)), ((1025,), (1025,)), ((35, 36), (36,))]
    return Case(
        name,
        run or getattr(frit, name),
        reference or getattr(torch, name),
        shapes,
        empty=((2, 0), (1,)),
        scalar=True,
        **options,
    )


def with_number(name, function, **options):
    return unary(f"{name} with a number", function, function, **options)


ROWS = [((3, 4, 5),), ((2, 33, 257),), ((70, 2, 8),), ((1, 3, 9001),), ((1100, 3, 12),)]


COLUMNS = [((3, 5, 136),), ((9, 130, 132),), ((1, 2100, 128),)]


def reduction(name, axis, reference, keepdims=False, shapes=ROWS, run=None, label="", **options):
    def ours(x):
        return (run or getattr(frit, name))(x, axis=axis, keepdims=keepdims)

    def theirs(x):
        return reference(x, dim=axis, keepdim=keepdims)

    return Case(f"{name}{label} over {axis}", ours, theirs, shapes, scalar=axis is None, **options)


def total(function):
    """The array API standard keeps the totals of unsigned integers unsigned."""
    return lambda x, **axes: function(x, **axes).to(torch.uint64) if x.dtype == torch.uint8 else function(x, **axes)


def same(name, function, shapes, dtypes=ALL, **options):
    return Case(name, function, function, shapes, dtypes, **options)


def assigned(index):
    def function(x, y):
        x = x.clone()
        x[index] = y
        return x

    return function


def layer(name, shapes, label="", /, empty=None, special=True, indices=None, **settings):
    def call(library):
        return lambda *inputs: getattr(library, name)(*inputs, **settings)

    title = " ".join([name, label, *(f"{key}={value}" for key, value in settings.items())])
    return Case(" ".join(title.split()), call(F), call(T), shapes, empty=empty, special=special, indices=indices or {})


def convolution(channels, filters, size, **settings):
    weight = (filters, channels // settings.get("groups", 1), *size)
    shapes = [
        ((2, channels, 9, 8), weight, (filters,)),
        ((3, channels, 13, 19), weight, (filters,)),
        ((channels, 12, 12), weight),
    ]
    return layer("conv2d", shapes, str(weight), empty=((0, channels, 9, 8), weight), special=False, **settings)


def padded_convolution(name, padding, sides, stride):
    return Case(
        name,
        lambda x, w: F.conv2d(x, w, stride=stride, padding=padding),
        lambda x, w: T.conv2d(T.pad(x, sides), w, stride=stride),
        [((2, 3, 8, 10), (5, 3, 3, 4))],
        special=False,
    )


def pooling(**settings):
    return layer(
        "max_pool2d",
        [((2, 3, 9, 8),), ((1, 17, 16, 72),), ((2, 11, 37),)],
        empty=((0, 2, 8, 8),),
        return_indices=True,
        **settings,
    )


def after_convolution(library):
    """On the CPU a convolution's result is channels-last, and these have their own code for that."""
    return lambda x, w: library.max_pool2d(
        library.conv2d(x, w, groups=x.shape[1]), 3, 2, 1, ceil_mode=True, return_indices=True
    )


def classes(shapes):
    return shapes[0][min(1, len(shapes[0]) - 1)]


PRODUCTS = [
    ((3, 4), (4, 5)),
    ((65, 33), (33, 129)),
    ((2, 1, 36, 20), (3, 20, 68)),
    ((5, 700), (700, 3)),
    ((2, 3, 7), (7, 4)),
]
SOFTMAX_ROWS = [((3, 10),), ((130, 33),), ((2, 4100),), ((5, 1024, 3),), ((2, 20004),)]
LOGITS = [((5, 3), (5,)), ((130, 10), (130,)), ((2, 4099), (2,)), ((3, 4, 5, 6), (3, 5, 6))]

CASES = [
    *(unary(name, dtypes=NUMBERS) for name in ["negative", "abs", "square", "floor", "ceil", "round", "trunc", "relu"]),
    *(
        unary(name, dtypes=(*FLOATS, "int32"))
        for name in ["exp", "expm1", "sin", "cos", "atan", "sinh", "cosh", "tanh", "asinh", "erf", "sigmoid"]
    ),
    *(unary(name, draw={0: positive}) for name in ["sqrt", "rsqrt", "log", "log2", "log10", "log1p", "reciprocal"]),
    *(unary(name, draw={0: within_one}) for name in ["asin", "acos", "atanh", "tan"]),
    unary("acosh", draw={0: lambda x: positive(x) + 1}),
    unary("sign", lambda x: torch.where(x != x, x.detach(), x.sign()), dtypes=NUMBERS),
    *(unary(name, dtypes=ALL) for name in ["isnan", "isinf", "isfinite", "logical_not"]),
    unary("bitwise_invert", torch.bitwise_not, dtypes=BITS),
    unary("leaky_relu", lambda x: T.leaky_relu(x, 0.2), lambda x: F.leaky_relu(x, 0.2)),
    unary("gelu", lambda x: x * 0.5 * (1 + torch.erf(x * 0.5**0.5)), F.gelu),
    unary("gelu tanh", lambda x: T.gelu(x, approximate="tanh"), lambda x: F.gelu(x, approximate="tanh")),
    unary("clip", lambda x: x.clamp(0, 1), lambda x: frit.clip(x, 0, 1), dtypes=NUMBERS),
    *(
        unary(
            f"to {to}",
            lambda x, to=to: x.to(getattr(torch, to)),
            lambda x, to=to: x.to(frit.DType[to]),
            dtypes=ALL,
            special=to not in INTEGERS,
            draw={0: positive} if to == "uint8" else {},
        )
        for to in ALL
        if to != "float64"
    ),
    *(
        binary(name, dtypes=ALL)
        for name in [
            "add",
            "multiply",
            "maximum",
            "minimum",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
        ]
    ),
    *(binary(name, dtypes=ALL) for name in ["logical_and", "logical_or", "logical_xor"]),
    binary("equal", torch.eq, dtypes=ALL),
    binary("subtract", dtypes=NUMBERS),
    binary("divide", dtypes=NUMBERS, draw={1: positive}),
    binary(
        "floor_divide",
        lambda a, b: (a.detach() // b.detach()) + 0 * (a + b).nan_to_num(0, 0, 0),
        dtypes=NUMBERS,
        draw={1: lambda x: positive(x) * x.sign()},
        special=False,
    ),
    binary("remainder", dtypes=NUMBERS, draw={1: lambda x: positive(x) * x.sign()}, special=False),
    binary("pow", draw={0: positive}),
    binary("integer pow", torch.pow, frit.pow, dtypes=INTEGERS, draw={1: positive}),
    binary("atan2", draw={0: positive}),
    binary("copysign"),
    *(binary(name, dtypes=BITS) for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]),
    *(binary(name, dtypes=INTEGERS, draw={1: torch.abs}) for name in ["bitwise_left_shift", "bitwise_right_shift"]),
    binary("where", lambda a, b: torch.where(a > b, a, b), lambda a, b: frit.where(a > b, a, b), dtypes=ALL),
    with_number("add", lambda x: 3 + x, dtypes=ALL),
    with_number("subtract", lambda x: 0.5 - x, dtypes=NUMBERS),
    with_number("scale", lambda x: x * 1.5, dtypes=ALL),
    with_number("divide", lambda x: x / 4, dtypes=NUMBERS),
    with_number("pow", lambda x: x**3, dtypes=NUMBERS),
    with_number("compare", lambda x: x >= 1, dtypes=NUMBERS),
    *(reduction("sum", axis, total(torch.sum), dtypes=ALL, empty=((2, 0, 3),)) for axis in [None, 0, -1, (0, 2), 1]),
    *(reduction("mean", axis, torch.mean, keepdims=True, empty=((2, 0, 3),)) for axis in [None, (0, 1), 2]),
    *(
        reduction("max", axis, lambda x, dim, keepdim: x.amax(dim or (), keepdim), dtypes=ALL)
        for axis in [None, 1, (0, 2)]
    ),
    *(
        reduction(name, axis, reference, shapes=COLUMNS, label=" of many columns", dtypes=(*FLOATS, "int64"))
        for name, axis, reference in [("sum", (0, 1), torch.sum), ("sum", 1, torch.sum), ("min", 0, torch.amin)]
    ),
    reduction("min", -1, torch.amin, dtypes=ALL, empty=((0, 2, 3),)),
    reduction("prod", 1, total(torch.prod), shapes=[((3, 4, 5),), ((9, 7, 130),)], dtypes=ALL, empty=((2, 0, 3),)),
    *(
        reduction(name, axis, getattr(torch, name), dtypes=(*FLOATS, "int32", "bool"), empty=((2, 0, 3),))
        for name, axis in [("any", 0), ("all", -1)]
    ),
    *(
        reduction(name, axis, getattr(torch, name), dtypes=NUMBERS)
        for name, axis in [("argmax", None), ("argmax", -1), ("argmax", 0), ("argmin", 1)]
    ),
    reduction("var", -1, lambda x, **axes: x.var(correction=0, **axes)),
    reduction("std", (0, 2), torch.std, run=lambda x, **axes: frit.std(x, correction=1, **axes)),
    same("reshape", lambda x: x.reshape(-1, 6), [((2, 3, 4),), ((6, 35, 2),)]),
    same("flatten", lambda x: x.flatten(1), ROWS[:2], empty=((0, 2, 3),)),
    same("permute", lambda x: x.permute(2, 0, 1), [*ROWS[:3], ((40, 1, 68),)], empty=((0, 2, 3),)),
    same("squeeze", lambda x: x.unsqueeze(0).unsqueeze(-1).squeeze(0), ROWS[:1], scalar=True),
    same("expand", lambda x: x.expand(3, -1, 4), [((5, 1),), ((1, 33, 4),)], empty=((0, 1),)),
    same("slice", lambda x: x[-1, None, 1:, ..., ::2], ROWS[:3], empty=((2, 0, 3),)),
    same(
        "slices that tile",
        lambda x: x[:, :2] * x[:, 2:4] + x[:, 4:].sum(1, keepdim=True),
        [((3, 6),), ((33, 70, 4),)],
        FLOATS[::3],
        special=False,
    ),
    same(
        "slices that overlap",
        lambda x: x[1:] * x[:-1] + x[::2][:1] + x[-1] + x[:0].sum(),
        [((3, 6),), ((33, 7, 4),)],
        FLOATS[::3],
        special=False,
    ),
    Case("reverse", lambda x: x[::-1, :, ::-1], lambda x: x.flip(0, 2), ROWS[:3], ALL, empty=((2, 0, 3),)),
    same(
        "assign",
        assigned((slice(1, None), ..., slice(None, None, 2))),
        [((3, 4, 5), (4, 1)), ((9, 7, 130), (8, 7, 65))],
        empty=((1, 2, 2), (1,)),
    ),
    same("assign a row", assigned(1), [((3, 7), (7,)), ((4, 64), (64,))]),
    *(
        Case(
            f"concat along {axis}",
            lambda *x, axis=axis: frit.concat(x, axis),
            lambda *x, axis=axis: torch.cat(x, axis),
            shapes,
            ALL,
            empty,
        )
        for axis, shapes, empty in [
            (0, [((2, 3), (1, 3), (4, 3)), ((5, 64), (3, 64))], ((0, 3), (2, 3))),
            (-1, [((3, 1), (3, 6)), ((33, 8), (33, 60), (33, 5))], ((0, 3), (0, 2))),
        ]
    ),
    Case(
        "stack",
        lambda *x: frit.stack(x, -1),
        lambda *x: torch.stack(x, -1),
        [((3, 5),) * 2, ((130,),) * 3],
        ALL,
        ((0,), (0,)),
        scalar=True,
    ),
    *(
        same(
            f"gather along {axis}",
            lambda x, i, axis=axis: x.gather(axis, i),
            [((4, 5), (3, 4)), ((33, 70), (33, 68))],
            empty=((4, 5), (0, 0)),
            indices={1: lambda shapes, axis=axis: shapes[0][axis]},
        )
        for axis in [0, 1]
    ),
    Case(
        "take",
        lambda x, i: frit.take(x, i, 1),
        lambda x, i: x[:, i],
        [((2, 5, 3), (7,)), ((3, 9, 68), (4, 40))],
        ALL,
        ((2, 5), (0,)),
        indices={1: classes},
    ),
    same("matmul", lambda a, b: a @ b, PRODUCTS, NUMBERS, empty=((3, 0), (0, 2)), special=False),
    same(
        "matmul of large tiles",
        lambda a, b: a @ b,
        [((1028, 36), (36, 2052)), ((2049, 19), (19, 1025))],
        ("float32", "float16"),
        special=False,
    ),
    same(
        "matmul of vectors",
        lambda a, b: a @ b,
        [((5,), (5,)), ((70,), (2, 70, 33)), ((33, 300), (300,))],
        NUMBERS,
        empty=((0, 3), (3,)),
    ),
    layer(
        "linear", [((3, 4), (5, 4), (5,)), ((2, 33, 68), (36, 68), (36,)), ((7,), (3, 7))], empty=((0, 4), (5, 4), (5,))
    ),
    *(layer(name, SOFTMAX_ROWS, empty=((0, 3),), dim=dim) for name in ["softmax", "log_softmax"] for dim in [-1, 0, 1]),
    *(
        layer("cross_entropy", LOGITS, empty=((0, 3), (0,)), special=False, indices={1: classes}, reduction=how)
        for how in ["mean", "sum", "none"]
    ),
    layer("softmax", [((3, 20008),), ((2, 40000),), ((2, 60000),)], "of long rows", dim=-1),
    layer("cross_entropy", [((3, 50304), (3,))], "of long rows", special=False, indices={1: classes}),
    Case(
        "cross_entropy of probabilities",
        F.cross_entropy,
        T.cross_entropy,
        [((5, 3), (5, 3))],
        special=False,
        draw={1: torch.sigmoid},
    ),
    *(
        layer("mse_loss", [((3, 5),) * 2, ((70, 130),) * 2], empty=((0,), (0,)), reduction=how)
        for how in ["mean", "none"]
    ),
    convolution(3, 4, (3, 3)),
    convolution(1, 32, (3, 3), padding=1),
    convolution(20, 36, (3, 2), padding=(2, 1), stride=(2, 1), dilation=(1, 2)),
    convolution(4, 6, (3, 3), padding=1, stride=2, groups=2),
    convolution(8, 8, (3, 3), padding=1, groups=8),
    convolution(16, 68, (1, 1), stride=3),
    convolution(2, 3, (2, 2), padding=3),
    convolution(3, 2, (3, 5), padding="same", dilation=2),
    padded_convolution("conv2d with uneven padding", ((0, 2), (3, 1)), (3, 1, 0, 2), 1),
    padded_convolution("conv2d with same padding and a stride", "same", (1, 1, 0, 1), 2),
    pooling(kernel_size=2),
    pooling(kernel_size=3, stride=2, padding=1),
    pooling(kernel_size=(2, 3), stride=1),
    pooling(kernel_size=3, stride=(3, 4), padding=(0, 1), ceil_mode=True),
    pooling(kernel_size=(3, 2), stride=2, padding=1, dilation=(2, 3), ceil_mode=True),
    pooling(kernel_size=(6, 7), stride=1, padding=3),
    Case(
        "max_pool2d after conv2d",
        after_convolution(F),
        after_convolution(T),
        [((2, 19, 9, 8), (19, 1, 1, 1))],
        ("float32", "float64"),
        special=False,
    ),
]
