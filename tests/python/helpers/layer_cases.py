"""The table's rows for more activations and losses, for interpolation and for recurrent layers."""

import math

import torch
from torch.nn import functional as T

import frit
from cases import FLOATS, LOGITS, Case, classes, positive
from frit.nn import functional as F


def spelled(name, settings):
    return " ".join([name, *(f"{key}={value}" for key, value in settings.items())])


def function(name, shapes, settings=None, reference=None, **options):
    def call(function):
        return lambda *inputs: function(*inputs, **(settings or {}))

    return Case(
        spelled(name, settings or {}), call(getattr(F, name)), call(reference or getattr(T, name)), shapes, **options
    )


def activation(name, reference=None, **settings):
    return function(name, [((7, 19),)], settings, reference, draw={0: lambda x: 3 * x})


def loss(name, weights=(), empty=None, special=True, draw=None, constants=(2,), **settings):
    shapes = [((9, 15), (9, 15), *weights)]
    return function(name, shapes, settings, empty=empty, special=special, draw=draw or {}, constants=constants)


def nll(shapes, weighted, **settings):
    rows = [(x, target, *[(x[min(1, len(x) - 1)],)] * weighted) for x, target in shapes]

    def reference(x, *others, **given):
        return T.nll_loss(x.contiguous(), *others, **given)  # Its gradient refuses other layouts.

    return function(
        "nll_loss",
        rows,
        settings,
        reference,
        indices={1: classes},
        draw={2: positive},
        constants=(2,),
        special=not weighted,
    )


def probability(x):
    return 0.02 + 0.96 * x.sigmoid()


def interpolation(shape, dtypes=FLOATS, **settings):
    is_nearest = settings.get("mode", "nearest").startswith("nearest")
    return function("interpolate", [(shape,)], settings, dtypes=dtypes, empty=((0, *shape[1:]),), special=is_nearest)


def sampling(image, grid, **settings):
    """For square images. Points keep away from the centres of pixels, where rounding would change the slope."""
    span = (image[-1] - settings["align_corners"]) / 2

    def points(x):
        pixels = (x * span).floor() + 0.25 + (x > 0) / 2
        return (pixels + (not settings["align_corners"]) / 2) / span - 1

    empty = ((0, *image[1:]), (0, *grid[1:]))
    return function("grid_sample", [(image, grid)], settings, empty=empty, special=False, draw={1: points})


def recurrent(name, states, shapes, **settings):
    """The inputs are the sequence, the parts of the state and the weights. The result joins all that is returned."""
    keys = [key for key, _ in getattr(torch.nn, name)(3, 4, **settings).named_parameters()]

    def call(library):
        def run(x, *given):
            layer = getattr(library.nn, name)(3, 4, **settings)
            for key, weight in zip(keys, given[states:], strict=True):
                delattr(layer, key)
                setattr(layer, key, weight)
            found = [layer(x, given[:2] if states == 2 else given[0])]
            while any(isinstance(item, tuple) for item in found):
                found = [part for item in found for part in (item if isinstance(item, tuple) else [item])]
            return library.concat([part.flatten() for part in found])

        return run

    weights = [tuple(weight.shape) for weight in getattr(torch.nn, name)(3, 4, **settings).parameters()]
    draw = {1 + states + i: lambda x: x / 2 for i in range(len(weights))}
    # Rounding errors add up from step to step in 16 bits; test_recurrent.py has those.
    return Case(
        spelled(name, settings),
        call(frit),
        call(torch),
        [(*shapes, *weights)],
        ("float32", "float64"),
        special=False,
        draw=draw,
    )


CASES = [
    *(activation(name) for name in ["selu", "softsign", "mish", "logsigmoid", "relu6", "hardswish", "tanhshrink"]),
    # PyTorch's own gradient is a float32 sixth in every dtype.
    activation("hardsigmoid", lambda x: T.relu6(x + 3) / 6),
    activation("elu", alpha=0.7),
    activation("celu", alpha=1.5),
    activation("softplus", beta=2, threshold=5),
    activation("hardtanh", min_val=-0.5, max_val=2),
    activation("softshrink", lambd=0.75),
    activation("hardshrink", lambd=0.75),
    activation("threshold", threshold=0.5, value=-2),
    function("prelu", [((3, 5, 4), (5,)), ((9,), (1,))], empty=((0, 3), (3,))),
    function("glu", [((3, 6, 5),)], {"dim": 1}, empty=((0, 2),)),
    function("normalize", [((3, 9, 2),)], empty=((0, 2),)),
    function("normalize", [((3, 4, 5),)], {"p": 1.5, "dim": (0, 2)}, special=False),
    function("normalize", [((3, 9),)], {"p": math.inf}, special=False),
    loss("l1_loss", empty=((0, 2), (0, 2))),
    loss("smooth_l1_loss", beta=0.7, reduction="none"),
    loss("huber_loss", delta=1.5, reduction="none"),
    loss("binary_cross_entropy", [(15,)], special=False, draw={0: probability, 1: probability, 2: positive}),
    loss("binary_cross_entropy_with_logits", draw={0: lambda x: 9 * x, 1: probability}, reduction="sum", special=False),
    Case(
        "binary_cross_entropy_with_logits weighted",
        *(
            lambda x, t, w, p, library=library: library.binary_cross_entropy_with_logits(
                x, t, w, pos_weight=p, reduction="none"
            )
            for library in (F, T)
        ),
        [((4, 7), (4, 7), (4, 1), (7,))],
        special=False,
        draw={1: probability, 2: positive, 3: positive},
        constants=(2, 3),
    ),
    loss("kl_div", special=False, draw={0: T.logsigmoid, 1: probability}, reduction="batchmean"),
    loss("kl_div", reduction="none", log_target=True),
    nll([LOGITS[0], ((4,), ())], False, reduction="none"),
    nll([LOGITS[3]], True, ignore_index=1),
    interpolation((2, 3, 3, 4), scale_factor=(2, 3)),
    interpolation((2, 3, 5, 7), (*FLOATS, "uint8"), size=(8, 3)),
    interpolation((2, 2, 3, 4, 5), mode="nearest-exact", scale_factor=(1.7, 0.6, 2.3)),
    interpolation((2, 3, 7), mode="linear", scale_factor=2.3),
    interpolation((2, 3, 5, 9), mode="bilinear", size=(11, 4)),
    interpolation((2, 2, 3, 4, 2), mode="trilinear", size=(5, 1, 4), align_corners=True),
    interpolation((2, 3, 5, 9), mode="bicubic", size=(11, 4)),
    interpolation((1, 2, 6, 3), mode="bicubic", scale_factor=(0.7, 2.3), align_corners=True),
    interpolation((2, 3, 17, 9), mode="bilinear", size=(5, 12), antialias=True),
    interpolation((2, 1, 9, 21), mode="bicubic", size=(4, 6), antialias=True),
    sampling((2, 3, 4, 4), (2, 5, 3, 2), align_corners=False),
    sampling((2, 2, 5, 5), (2, 4, 6, 2), mode="bicubic", padding_mode="reflection", align_corners=True),
    sampling((2, 2, 4, 4, 4), (2, 3, 2, 3, 3), padding_mode="border", align_corners=False),
    function("affine_grid", [((2, 2, 3),)], {"size": (2, 1, 4, 5), "align_corners": False}, special=False),
    function("affine_grid", [((1, 3, 4),)], {"size": (1, 1, 2, 3, 4), "align_corners": True}, special=False),
    recurrent("LSTM", 2, [(3, 2, 3), (1, 2, 2), (1, 2, 4)], proj_size=2),
    recurrent("GRU", 1, [(2, 3, 3), (1, 2, 4)], batch_first=True),
    recurrent("LSTMCell", 2, [(5, 3), (5, 4), (5, 4)]),
    recurrent("GRUCell", 1, [(3,), (4,)], bias=False),
]
