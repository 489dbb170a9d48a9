"""The `onnx` package's own node tests. Each passes, or is refused for the reason that `REFUSED` gives."""

import re
from pathlib import Path

import onnx
import pytest

import frit
from onnx_node_cases import NOISY, RANDOM, REFUSED, all_cases, check, counted_cases, has_float64, refusal_of
from support import has


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames:
        return
    config = metafunc.config
    rows = [
        (device, case)
        for device in config.devices
        for case in counted_cases()[:: 25 if device in config.sampled_devices else 1]
    ]
    metafunc.parametrize(
        ("device", "case"), rows, ids=[f"{device}-{case.name}" for device, case in rows], indirect=["device"]
    )


def test_case(device, case):
    if words := refusal_of(case):
        with pytest.raises(frit.Error, match=re.escape(words)):
            check(case, device)
        return
    try:
        check(case, device)
    except frit.DTypeError as error:
        assert not has(device, "float64") and has_float64(case)
        assert re.search("has no (float64|complex128)", str(error))


def test_cases_that_do_not_count_are_refused_at_load():
    counted = {case.name for case in counted_cases()}
    for case in all_cases():
        if case.name not in counted:
            with pytest.raises(frit.FileError, match="what frit does not support"):
                frit.onnx.load(case.model.SerializeToString())


def test_the_manual_has_the_counts():
    names = [case.name for case in counted_cases()]
    assert all(any(re.fullmatch(pattern, name) for name in names) for pattern in REFUSED)
    refused = sum(refusal_of(case) is not None for case in counted_cases())
    passed = len(names) - refused - sum(name in NOISY or RANDOM.fullmatch(name) is not None for name in names)
    assert passed >= 0.9 * len(names)
    manual = (Path(__file__).parents[3] / "docs/models/onnx.md").read_text()
    if f"`onnx` {onnx.__version__} " in manual:  # Another version has other cases.
        assert f"| CPU | {len(names):,} | {passed:,} " in manual
