"""The `onnx` package's own node tests: which count, which frit refuses, and how to judge one."""

import functools
import re
import warnings

import numpy as np
from onnx import TensorProto, numpy_helper

import frit

LEFT_OUT_DOMAINS = {"ai.onnx.ml", "ai.onnx.preview.training"}
LEFT_OUT_OPERATORS = re.compile(r"ImageDecoder|Optional.*|Sequence.*|.*ToSequence|String.*")

# Every case that counts and does not pass, with the words that its refusal must have.
REFUSED = {
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "runtimes disagree",
    r"test_bernoulli_seed.*": "with the attribute seed",
    r"test_dequantize_?packed.*": "DequantizePacked",
    r"test_roialign_mode_max": "RoiAlign with mode 'max'",
    r"test_scan_sum": "Scan of opset 8",
    r"test_tfidfvectorizer.*": "TfIdfVectorizer",
    r"test_training_dropout(_default)?(_mask)?": "seed",
}
# Their expected values are NumPy's own random draws.
RANDOM = re.compile(r"test_bernoulli(_double)?(_expanded)?")


# The expected values of these hold rounding errors beyond their own tolerance, which ONNX Runtime misses too: 2e-7
# where the transform is exactly 0, and a softmax whose every step was rounded to float16.
NOISY = {
    "test_dft_inverse": {"atol": 3e-7},
    "test_dft_inverse_opset19": {"atol": 3e-7},
    "test_attention_4d_causal_fp16_expanded": {"rtol": 2**-9},
}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def is_left_out(case):
    graph = case.model.graph
    values = [value.type for value in (*graph.input, *graph.output)]
    return any(
        not value.HasField("tensor_type") or value.tensor_type.elem_type == TensorProto.STRING for value in values
    ) or any(node.domain in LEFT_OUT_DOMAINS or LEFT_OUT_OPERATORS.fullmatch(node.op_type) for node in nodes_of(graph))


@functools.cache
def all_cases():
    from onnx.backend.test.case.node import collect_testcases

    state = np.random.get_state()
    np.random.seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    np.random.set_state(state)
    return sorted(cases, key=lambda case: case.name)


@functools.cache
def counted_cases():
    return [case for case in all_cases() if not is_left_out(case)]


def refusal_of(case):
    return next((words for pattern, words in REFUSED.items() if re.fullmatch(pattern, case.name)), None)


def has_float64(case):
    return re.search(r"(elem_type|data_type|\bi): (11|15)\b", str(case.model.graph)) is not None


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def is_numpys(array):
    return array.dtype.type.__module__ == "numpy"


def as_input(array, dtype):
    """NumPy's own dtypes go as they are. The others are all exact in float32."""
    return array if is_numpys(array) else frit.asarray(array.astype(np.float32), device="cpu").to(dtype)


def assert_matches(actual, expected, declared, case):
    assert actual.dtype == declared.dtype
    assert actual.shape == expected.shape
    if expected.dtype.kind in "biu" and is_numpys(expected):
        return np.testing.assert_array_equal(actual.numpy(), expected)
    if actual.is_complex():
        return np.testing.assert_allclose(actual.numpy(), expected, rtol=case.rtol, atol=case.atol)
    # These are the tolerances of ONNX's own runner.
    rtol = max(case.rtol, 2**-6) if actual.dtype == frit.bfloat16 else case.rtol
    found = actual.to("cpu").to(frit.float64).numpy()
    tolerances = {"rtol": rtol, "atol": case.atol} | NOISY.get(case.name, {})
    np.testing.assert_allclose(found, expected.astype(np.float64), **tolerances)


def check(case, device):
    """Raises frit's error if it refuses the case, and an AssertionError if it gives a wrong answer."""
    model = frit.onnx.load(case.model.SerializeToString(), device)
    for inputs, outputs in case.data_sets:
        given = {
            info.name: as_input(as_array(value), info.dtype) for info, value in zip(model.inputs, inputs, strict=True)
        }
        results = model.run(given)
        for info, value in zip(model.outputs, outputs, strict=True):
            actual, expected = results[info.name], as_array(value)
            assert actual.device == frit.Device(device)
            if RANDOM.fullmatch(case.name):
                assert (actual.shape, actual.dtype.name) == (expected.shape, expected.dtype.name)
                assert set(actual.numpy().flat) <= {0, 1}
            else:
                assert_matches(actual, expected, info, case)
