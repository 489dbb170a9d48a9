"""The table's rows for the operations of transformers."""

import math

import torch
from torch.nn import functional as T

from cases import FLOATS, LOGITS, Case, binary, classes, positive, unary
from frit.nn import functional as F

NORM_ROWS = [(3, 5), (2, 7, 768), (130, 136), (2, 9001)]


def norm(name, extras, axes=1, **settings):
    def call(library):
        return lambda x, *given: getattr(library, name)(x, tuple(x.shape[-axes:]), *given, **settings)

    shapes = [(shape, *[shape[-axes:]] * extras) for shape in NORM_ROWS]
    empty = ((0, 2, 4), *[(2, 4)[-axes:]] * extras)
    return Case(f"{name} over {axes} with {extras}", call(F), call(T), shapes, empty=empty, special=False)


def cross_entropy(weighted, **settings):
    def call(library):
        return lambda *inputs: library.cross_entropy(*inputs, **settings)

    shapes = [(x, target, *[(x[min(1, len(x) - 1)],)] * weighted) for x, target in LOGITS]
    title = " ".join(
        ["cross_entropy", *["weighted"] * weighted, *(f"{key}={value}" for key, value in settings.items())]
    )
    return Case(
        title, call(F), call(T), shapes, special=False, indices={1: classes}, draw={2: positive}, constants=(2,)
    )


def reference_rotary(x, positions=None, interleaved=False, frequencies=None):
    positions = torch.arange(x.shape[-2]) if positions is None else positions
    if frequencies is None:
        frequencies = 10000 ** (-torch.arange(0, x.shape[-1], 2, dtype=x.dtype) / x.shape[-1])
    angles = positions[..., None] * frequencies
    first, second = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    turned = torch.complex(first, second) * torch.polar(torch.ones_like(angles), angles)
    return torch.stack([turned.real, turned.imag], -1 if interleaved else -2).flatten(-2)


def reference_attention(query, key, value, mask=None, is_causal=False, **settings):
    if mask is not None and is_causal:
        visible = torch.ones(query.shape[-2], key.shape[-2], dtype=torch.bool).tril()
        mask, is_causal = mask & visible if mask.dtype == torch.bool else mask.masked_fill(~visible, -math.inf), False
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return T.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, **settings)


def attention(label, shapes, mask=None, empty=None, dtypes=FLOATS, constants=(3,), **settings):
    """Each item of `shapes` is (batch, heads, key heads, queries, keys, size, value size, the mask's shape)."""

    def call(function):
        return lambda q, k, v, *drawn: function(q, k, v, *(mask(x) for x in drawn), **settings)

    def operands(batch, heads, key_heads, queries, keys, size, value_size, *masks):
        return (
            (batch, heads, queries, size),
            (batch, key_heads, keys, size),
            (batch, key_heads, keys, value_size),
            *masks,
        )

    run, reference = call(F.scaled_dot_product_attention), call(reference_attention)
    rows = [operands(*sizes) for sizes in shapes]
    return Case(
        f"attention {label}",
        run,
        reference,
        rows,
        dtypes,
        empty and operands(*empty),
        special=False,
        constants=constants,
    )


HEADS = [(1, 2, 2, 6, 3, 1, 1), (2, 2, 2, 5, 7, 3, 6), (1, 2, 2, 70, 133, 16, 16), (2, 1, 1, 97, 40, 72, 8)]
MASKED = [
    (2, 2, 2, 5, 7, 4, 4, (5, 7)),
    (2, 2, 2, 40, 72, 16, 16, (2, 1, 1, 72)),
    (2, 2, 2, 32, 48, 16, 16, (2, 2, 32, 48)),
]

CASES = [
    unary("silu", T.silu, F.silu),
    binary("swiglu", lambda gate, up: T.silu(gate) * up, F.swiglu, special=False),
    *(norm("layer_norm", extras) for extras in [0, 1, 2]),
    norm("layer_norm", 2, axes=2, eps=0.1),
    *(norm("rms_norm", extras, eps=1e-6) for extras in [0, 1]),
    *(
        Case(
            f"embedding padding_idx={padding}",
            lambda weight, i, padding=padding: F.embedding(i, weight, padding),
            lambda weight, i, padding=padding: T.embedding(i, weight, padding),
            [((5, 3), (7,)), ((9, 136), (4, 40))],
            empty=((4, 2), (0,)),
            indices={1: lambda shapes: shapes[0][0]},
        )
        for padding in [None, -2]
    ),
    cross_entropy(False, ignore_index=1),
    cross_entropy(True, reduction="none"),
    cross_entropy(False, label_smoothing=0.2, reduction="sum"),
    cross_entropy(True, ignore_index=0, label_smoothing=0.1),
    Case(
        "cross_entropy of smoothed probabilities",
        lambda x, target, weight: F.cross_entropy(x, target, weight, label_smoothing=0.3),
        lambda x, target, weight: T.cross_entropy(x, target, weight, label_smoothing=0.3),
        [((5, 3), (5, 3), (3,))],
        special=False,
        draw={1: torch.sigmoid, 2: positive},
        constants=(2,),
    ),
    Case("rotary", F.rotary, reference_rotary, [((3, 2),), ((2, 3, 9, 64),)], empty=((0, 4),), special=False),
    Case(
        "rotary of neighbours at given positions",
        lambda x, positions: F.rotary(x, positions, interleaved=True),
        lambda x, positions: reference_rotary(x, positions, interleaved=True),
        [((3, 6), (3,)), ((2, 3, 9, 16), (2, 1, 9))],
        special=False,
        indices={1: lambda shapes: 12},
    ),
    Case(
        "rotary of a partial width",
        lambda x: F.rotary(x, width=4),
        lambda x: torch.cat([reference_rotary(x[..., :4]), x[..., 4:]], -1),
        [((2, 5, 7),)],
        special=False,
    ),
    Case(
        "rotary with learned frequencies",
        lambda x, frequencies: F.rotary(x, frequencies=frequencies),
        lambda x, given: torch.cat([reference_rotary(x[..., :6], frequencies=given), x[..., 6:]], -1),
        [((2, 5, 8), (3,))],
        special=False,
    ),
    attention("plain", HEADS, empty=(2, 2, 2, 3, 0, 4, 4)),
    attention("causal", HEADS, empty=(2, 2, 2, 0, 3, 4, 4), is_causal=True),
    attention(
        "grouped", [(2, 4, 2, 9, 9, 4, 4), (1, 6, 1, 66, 50, 16, 16)], enable_gqa=True, is_causal=True, scale=0.3
    ),
    attention("under a bool mask", MASKED, lambda x: x > 0.5),
    attention("causal and under a bool mask", MASKED, lambda x: x > 0, is_causal=True),
    attention("under an additive mask", MASKED, lambda x: x),
    attention("with a mask's gradient", MASKED[:2], lambda x: x, constants=()),
    attention(
        "with large heads", [(1, 1, 1, 20, 33, 256, 132), (1, 2, 1, 4, 5, 260, 4)], dtypes=("float32",), enable_gqa=True
    ),
    Case(
        "attention with other ranks",
        F.scaled_dot_product_attention,
        reference_attention,
        [((5, 4), (6, 4), (6, 3)), ((2, 3, 2, 5, 4), (3, 1, 6, 4), (2, 1, 2, 6, 4))],
        ("float32", "float64"),
        special=False,
    ),
]
