"""Whether two observations agree: within rounding, or as draws from one distribution."""

import torch

from .calls import is_inexact, widened

# Relative and absolute, as `torch.testing.assert_close` has them.
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
}
# An ill-conditioned result may be so many times as far from the float64 one as rounding alone explains.
ROUNDINGS = 8
NUDGES = 3
DRAWS = 24
STANDARD_ERRORS = 6


def nudged(x, draw):
    """Moved by up to two roundings. Equal numbers stay equal and whole ones whole, so no branch changes."""
    wide = widened(x)
    moved = wide * (1 + torch.finfo(x.dtype).eps * torch.sin(wide.abs() * 1e9 + draw))
    return torch.where(wide.real.frac().abs() > 0, moved, wide).to(x.dtype)


def distance(a, b):
    """It is 0 between equal infinities and between NaNs."""
    a, b = widened(a), widened(b)
    gap = (a - b).abs().nan_to_num(torch.inf, torch.inf)
    return gap.masked_fill((a == b) | (a.isnan() & b.isnan()), 0)


def tolerance(expected):
    relative, absolute = TOLERANCES[expected.dtype.to_real()]
    return absolute + relative * widened(expected).abs().nan_to_num(0, 0)


def outline(found):
    return {label: (x.dtype, list(x.shape)) if isinstance(x, torch.Tensor) else type(x) for label, x in found.items()}


def outline_difference(actual, expected):
    ours, theirs = outline(actual), outline(expected)
    labels = [label for label in ours | theirs if ours.get(label) != theirs.get(label)]
    return labels and f"{labels[0]} is {ours.get(labels[0])}, not {theirs.get(labels[0])}"


def is_explained(actual, expected, exact, moved, is_elementwise):
    """Rounding explains PyTorch's own error, with these inputs and with nudged ones."""
    explained = torch.stack([distance(other, exact).nan_to_num(0, 0) for other in (expected, *moved)]).amax(0)
    allowed = tolerance(expected) + ROUNDINGS * (explained if is_elementwise else explained.max())
    return distance(actual, exact) <= allowed


def difference(actual, expected, references, is_elementwise):
    """`references()` gives the observation in float64 and then those of nudged inputs, as far as they exist."""
    if found := outline_difference(actual, expected):
        return found
    for label, theirs in expected.items():
        ours = actual[label]
        if not isinstance(theirs, torch.Tensor):
            if ours != theirs:
                return f"{label} is {ours}, not {theirs}"
            continue
        agrees = distance(ours, theirs) <= tolerance(theirs) if is_inexact(theirs) else ours == theirs
        if not agrees.all() and is_inexact(theirs) and references():
            exact, *moved = (reference[label] for reference in references())
            agrees |= is_explained(ours, theirs, exact, moved, is_elementwise)
        if not agrees.all():
            wrong = ~agrees
            return f"{label} has {ours[wrong][0]} for {theirs[wrong][0]} ({wrong.sum()} of {wrong.numel()})"
    return None


def statistics(x, pattern):
    """Bounded ones, since some distributions have no mean. `pattern` is another draw, which ties them to places."""
    x, pattern = (torch.view_as_real(y.to(torch.complex128)).atan().nan_to_num(2) for y in (x, pattern))
    return torch.stack([x, x * x, x[..., :1].abs().lt(1e-5).expand_as(x), x * pattern.sign()]).flatten(1).mean(1)


def distribution_difference(draw_actual, draw_expected):
    pattern = draw_expected()
    ours, theirs = ([draw() for _ in range(DRAWS)] for draw in (draw_actual, draw_expected))
    if found := outline_difference(ours[0], pattern):
        return found
    for label, x in pattern.items():
        if not isinstance(x, torch.Tensor) or not x.numel():
            continue
        a, b = (torch.stack([statistics(draw[label], x) for draw in draws]) for draws in (ours, theirs))
        error = ((a.var(0) + b.var(0)) / DRAWS).sqrt()
        rounding = max(torch.finfo(x.dtype).eps, 1e-4) if is_inexact(x) else 0
        if ((a.mean(0) - b.mean(0)).abs() > STANDARD_ERRORS * error + rounding).any():
            return f"{label} has the statistics {a.mean(0).tolist()}, not {b.mean(0).tolist()}"
    return None
