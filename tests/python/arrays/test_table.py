"""Drives the cases through devices, modes, dtypes, layouts, sizes and values, against PyTorch in float64."""

import itertools
import zlib

import torch

import frit
from support import assert_close, dtype_name, has, to_frit
from table_support import CASES, draw, in_double, narrowed, results, stored_and_view


def factors(case, device):
    layouts = (
        ["dense", "transposed", "offset", "broadcast"] + ["empty"] * bool(case.empty) + ["zero-rank"] * case.scalar
    )
    return [
        [dtype for dtype in case.dtypes if has(device, dtype)],
        layouts,
        list(range(len(case.shapes))),
        ["fused", "eager"],
        ["ordinary", "special"] if case.special else ["ordinary"],
    ]


def pairwise_cover(device):
    """Rows in which each case meets every level of every factor, and any two levels meet in some case."""
    pairs = {}
    for case in CASES:
        levels = factors(case, device)
        rows = list(itertools.product(*levels))
        missing = {(i, level) for i, choices in enumerate(levels) for level in choices}
        # Values and sizes are not put to any test by an empty tensor, and gradients are not by special values.
        shown = {
            row: {(i, level) for i, level in enumerate(row) if i == 1 or row[1] not in ("empty", "zero-rank")}
            for row in rows
        }
        missing |= {("gradient", size) for size in levels[2]}
        for row in rows:
            if row[0] == levels[0][0] and row[4] == "ordinary" and (2, row[2]) in shown[row]:
                shown[row].add(("gradient", row[2]))
        while missing:
            row = max(
                rows,
                key=lambda row: (
                    len(shown[row] & missing),
                    -sum(pairs.get(pair, 0) for pair in itertools.combinations(row, 2)),
                ),
            )
            missing -= shown[row]
            for pair in itertools.combinations(row, 2):
                pairs[pair] = pairs.get(pair, 0) + 1
            yield case, row


def sample(cover):
    """Each case's first row, which checks the gradient too, and every twelfth of the others."""
    for _, rows in itertools.groupby(enumerate(cover), key=lambda item: id(item[1][0])):
        yield from (item for place, (number, item) in enumerate(rows) if place == 0 or number % 12 == 0)


def pytest_generate_tests(metafunc):
    rows = []
    for device in metafunc.config.devices:
        everything = ((case, row) for case in CASES for row in itertools.product(*factors(case, device)))
        chosen = everything if metafunc.config.getoption("full") else pairwise_cover(device)
        rows += [(device, *item) for item in (sample(chosen) if device in metafunc.config.sampled_devices else chosen)]
    names = ["-".join(map(str, (device, case.name, *row))) for device, case, row in rows]
    metafunc.parametrize(("device", "case", "row"), rows, ids=names, indirect=["device"])


def test_operation(device, case, row):
    dtype, layout, size, mode, kind = row
    torch.manual_seed(zlib.crc32(repr((case.name, row)).encode()))
    frit.set_eager(mode == "eager")
    shapes = {"empty": case.empty, "zero-rank": [()] * len(case.shapes[size])}.get(layout, case.shapes[size])
    stored, views = zip(*(stored_and_view(shape, layout) for shape in shapes), strict=True)
    drawn = [draw(case, i, shape, getattr(torch, dtype), kind == "special", shapes) for i, shape in enumerate(stored)]
    ours = [to_frit(x, requires_grad=case.differentiates(i, x)) for i, x in enumerate(drawn)]
    exact = [in_double(x).clone().requires_grad_(case.differentiates(i, x)) for i, x in enumerate(drawn)]

    actual, expected = results(case.run, ours, views), results(case.reference, exact, views)
    for result, wanted in zip(actual, expected, strict=True):
        assert dtype_name(result) == narrowed(wanted, dtype)
        assert result.device == device
        assert_close(result, in_double(wanted))

    assert actual[0].requires_grad == expected[0].requires_grad
    if kind == "special" or not expected[0].requires_grad:
        return
    seed = torch.randn_like(in_double(expected[0].contiguous())).to(getattr(torch, dtype_name(actual[0])))
    actual[0].backward(to_frit(seed))
    expected[0].backward(seed.to(expected[0].dtype))
    coarsest = max(dtype, dtype_name(actual[0]), key=lambda name: frit.finfo(frit.DType[name]).eps)
    for x, reference in zip(ours, exact, strict=True):
        if reference.requires_grad:
            assert x.grad.dtype == x.dtype
            # A gradient is a sum of rounded terms, each about as large as the seed.
            terms = max(seed.numel() / max(reference.numel(), 1), 1)
            wanted = torch.zeros_like(reference) if reference.grad is None else reference.grad
            assert_close(x.grad, wanted, coarsest, least_scale=terms**0.5)
