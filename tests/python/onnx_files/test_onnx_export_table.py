"""Exports each row of the table of operations, and compares ONNX Runtime's results with PyTorch's in float64."""

import re
import zlib

import pytest
import torch

import frit
from onnx_export_support import run
from support import assert_close, dtype_name, to_frit
from table_support import CASES, draw, in_double, narrowed

DTYPES = ("float32", "float16", "int64", "uint8", "bool")
OTHER_BATCHES = (1, 6)
# Rows that may be refused. The recurrent ones draw their weights as they run.
REFUSED = (
    "bitwise_(left|right)_shift|complex|cumprod|cumulative_prod|mode|(binary_)?cross_entropy|nll_loss|LSTM|GRU|"
    "cummax|cummin|"
    "index by a mask|assign to each of a mask|masked_select|nonzero|bincount|unique|conv_transpose1d with output pad"
)


def rows():
    for case in (case for case in CASES if case.name != "to bfloat16"):  # NumPy cannot take its result.
        for dtype in (dtype for dtype in DTYPES if dtype in case.dtypes):
            yield pytest.param(case, dtype, id=f"{case.name}-{dtype}")


def drawn(case, dtype, shapes):
    return [draw(case, i, shape, getattr(torch, dtype), False, shapes) for i, shape in enumerate(shapes)]


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def check(path, case, dtype, inputs):
    expected = as_tuple(case.reference(*map(in_double, inputs)))
    for result, wanted in zip(run(path, *(x.numpy() for x in inputs)), expected, strict=True):
        assert dtype_name(result) == narrowed(wanted, dtype)
        assert_close(frit.asarray(result), in_double(wanted))


def exported(case, inputs, path, **options):
    try:
        frit.onnx.export(case.run, [to_frit(x) for x in inputs], path, **options)
    except frit.Error as error:
        return error
    return None


@pytest.mark.parametrize(("row", "dtype"), list(rows()))
def test_an_operation_is_written_rightly_or_refused(row, dtype, tmp_path):
    case, path, seed = row, tmp_path / "case.onnx", zlib.crc32(f"{row.name} {dtype}".encode())
    torch.manual_seed(seed)
    shapes = case.shapes[0]
    inputs = drawn(case, dtype, shapes)
    opset = {"float32": 17, "float16": 14 + seed % 10}.get(dtype, 18)
    refusal = exported(case, inputs, path, opset_version=opset, dynamic_batch=False)
    if refusal is not None and "needs opset" in str(refusal):
        refusal = exported(case, inputs, path, opset_version=(opset := 21), dynamic_batch=False)
    if refusal is not None:
        assert re.match(REFUSED, case.name), refusal
        assert re.match("export: (cannot write these|a value that depends|the model (draws|writes))", str(refusal))
        assert not path.exists()
        return
    check(path, case, dtype, inputs)

    # Axis 0 is no batch in many rows. But if the file says that it is, it has to be right.
    if dtype == "float16" or exported(case, inputs, path, opset_version=opset) is not None:
        return
    first = next((shape[0] for shape in shapes if shape), None)
    for batch in OTHER_BATCHES:
        inputs = drawn(case, dtype, [(batch, *shape[1:]) if shape[:1] == (first,) else shape for shape in shapes])
        try:
            frit.eval(*as_tuple(case.run(*map(to_frit, inputs))))
            frit.synchronize()
            case.reference(*map(in_double, inputs))
        except (frit.Error, IndexError):
            continue
        if batch == 1 and case.name == "cov":  # It drops axes of size 1, which only such an example shows.
            assert "differs between batch sizes 2 and 1" in str(exported(case, inputs, path))
            continue
        check(path, case, dtype, inputs)
