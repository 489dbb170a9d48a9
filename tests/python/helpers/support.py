"""What the tests share: conversions to and from PyTorch, comparisons and counters."""

import contextlib
import inspect
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import frit

TOLERANCE = {"float64": 1e-11, "float32": 1e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
PARTS = {"complex64": "float32", "complex128": "float64"}
NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def has(device, dtype):
    kind = frit.Device(device).type
    if kind == "vulkan" and dtype in ("float64", "complex128"):  # It depends on the driver.
        return dtype in frit.__array_namespace_info__().dtypes(device=device)
    return dtype not in ("float64", "complex128") or kind != "webgpu"


def is_software(device):
    return any(info.software and info.device == device for info in frit.devices())


def is_hardware_gpu(device):
    return device.type != "cpu" and not is_software(device)


def is_sampled(device, config):
    """Whether it is a software GPU, which gets only a sample of the cases."""
    return any(frit.Device(name) == device for name in config.sampled_devices)


def sampled(cases, kept, software_only=False):
    """A test's cases, of which only those at `kept` run without --full: anywhere, or on a software GPU."""
    marks = pytest.mark.sweep(software_only=software_only)
    rows = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [pytest.param(*row, marks=() if place in kept else marks) for place, row in enumerate(rows)]


def is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def to_frit(tensor, **options):
    exact = tensor.detach().float() if dtype_name(tensor) in NOT_IN_NUMPY else tensor.detach()
    return frit.asarray(exact.numpy(), dtype=frit.DType[dtype_name(tensor)], **options)


def dtype_name(tensor):
    return str(tensor.dtype).split(".")[-1]


def values(tensor):
    if isinstance(tensor, frit.Tensor):
        return (tensor.float() if dtype_name(tensor) in NOT_IN_NUMPY else tensor).numpy()
    return tensor.numpy(force=True) if isinstance(tensor, torch.Tensor) else np.asarray(tensor)


def adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def assert_equal(actual, expected):
    assert actual.shape == values(expected).shape
    np.testing.assert_array_equal(values(actual), values(expected))


def assert_close(actual, expected, precision=None, least_scale=0.0):
    """Within the dtype's tolerance of each element or, to allow for cancellation, of the typical non-zero one."""
    if actual.is_complex():
        parts = np.stack([values(expected).real, values(expected).imag])
        return assert_close(frit.stack([actual.real, actual.imag]), parts, PARTS.get(precision, precision), least_scale)
    if not actual.dtype.is_floating_point:
        return assert_equal(actual, expected)
    tolerance = TOLERANCE[PARTS.get(precision, precision) or dtype_name(actual)]
    wanted = values(expected).astype(np.float64)
    assert actual.shape == wanted.shape
    overflows = np.abs(wanted) > float(torch.finfo(getattr(torch, dtype_name(actual))).max)
    wanted = np.where(overflows, np.copysign(np.inf, wanted), wanted)
    sizes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
    scale = max(float(np.quantile(sizes, 0.9)) if sizes.size else 0.0, least_scale)
    subnormal_step = 2.0**-24 if dtype_name(actual) == "float16" else 0
    np.testing.assert_allclose(
        values(actual).astype(np.float64), wanted, rtol=tolerance, atol=tolerance * scale + subnormal_step
    )


@contextlib.contextmanager
def counting():
    """Yields an object that afterwards holds how much each counter grew."""
    frit.synchronize()
    before, grown = frit.stats(), SimpleNamespace()
    yield grown
    vars(grown).update({name: frit.stats()[name] - before[name] for name in before._fields})


@contextlib.contextmanager
def logging():
    """Yields a list that gets each new plan and its source."""
    messages = []
    frit.set_log_callback(messages.append)
    frit.set_dump(True)
    try:
        yield messages
    finally:
        frit.set_dump(False)
        frit.set_log_callback(None)


def run_python(source, env=None):
    """Runs a script in a new process, for what has to happen before frit starts or may end it."""
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)], env=env, capture_output=True, text=True, timeout=300
    )


def cnn(nn, width=4):
    return nn.Sequential(
        *(nn.Conv2d(1, width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(width, 2 * width, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(98 * width, 4 * width), nn.ReLU(), nn.Linear(4 * width, 10)),
    )


def train_step(nn, net, optimizer, images, labels):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(net(images), labels)
    loss.backward()
    optimizer.step()
    return loss.detach()


def assert_takes_the_same_arguments(ours, theirs):
    own = inspect.signature(ours).parameters
    for place, wanted in enumerate(inspect.signature(theirs).parameters.values()):
        if wanted.kind == wanted.KEYWORD_ONLY:
            assert own[wanted.name].kind in (wanted.KEYWORD_ONLY, wanted.POSITIONAL_OR_KEYWORD)
        elif wanted.kind == wanted.POSITIONAL_OR_KEYWORD and wanted.name != "self":
            assert (list(own)[place], own[wanted.name].kind) == (wanted.name, wanted.kind)
        else:
            assert list(own.values())[place].kind <= wanted.VAR_POSITIONAL


def assert_fused_equals_unfused(make_graph, seeds, device):
    """Compares each seed's results on the device with those of the CPU, one operation at a time."""
    for seed in seeds:
        frit.eval(*(fused := make_graph(seed)))
        frit.set_eager(True)
        frit.set_default_device("cpu")
        for actual, expected in zip(fused, make_graph(seed), strict=True):
            np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-3, atol=1e-4, err_msg=f"seed {seed}")
        frit.set_default_device(device)
        frit.set_eager(False)
