"""Users' own kernels."""

import subprocess

import numpy as np
import pytest

import frit
from cuda_support import HAS_COMPILER
from support import assert_close, assert_equal, counting


def scaled_product(**options):
    return frit.CustomKernel(
        "scaled_product",
        inputs=["a", "b"],
        outputs=["y"],
        scalars=["scale"],
        wgsl="set_y(index, a(index) * b(index % b_size) * scale);",
        cuda="float product = a(index) * b(index % b_size);\nset_y(index, product * scale);",
        cpu=lambda a, b, scale: a * b * scale,
        **options,
    )


def test_a_kernel_joins_plans_is_cached_and_has_a_gradient(device, mode):
    def gradient(inputs, outputs, gradients, scale):
        return gradients[0] * inputs[1] * scale, gradients[0] * inputs[0] * scale

    kernel = scaled_product(gradient=gradient)
    a, b = frit.randn(300, 7, requires_grad=True), frit.randn(300, requires_grad=True)
    for scale in [2.0, 0.5]:
        with counting() as grown:
            y = kernel(a.T + 1, b, scale=scale).exp()
            frit.eval(y)
        assert_close(y, np.exp((a.numpy().T.astype(float) + 1) * b.numpy() * scale))
    if device.type != "cpu" and mode == "fused":
        with counting() as grown:
            frit.eval(kernel(a.T + 1, b, scale=3.0).exp())
        assert (grown.plans_run, grown.plans_built, grown.kernels_compiled) == (1, 0, 0)
    assert frit.gradcheck(lambda a, b: kernel(a, b, scale=1.5), [a[:2, :3], b[:3]], order=2)


def test_workgroup_memory_several_outputs_and_other_dtypes(device):
    kernel = frit.CustomKernel(
        "reverse_groups",
        inputs=["x"],
        outputs=["y", "firsts"],
        scalars=["step"],
        wgsl_header="var<workgroup> tile: array<i32, 64>;",
        wgsl="tile[thread] = x(index); workgroupBarrier();"
        "set_y(index, tile[63u - thread] + step); set_firsts(group, f32(tile[0]));",
        cuda_header="__shared__ int tile[64];",
        cuda="tile[thread] = x(index); __syncthreads();"
        "set_y(index, tile[63 - thread] + step); set_firsts(group, tile[0]);",
        cpu=lambda x, step: (x[:, ::-1] + step, x[:, 0]),
    )
    x = (np.arange(192) % 100).astype(np.int8).reshape(3, 64)
    y, firsts = kernel(frit.asarray(x), outputs=[((3, 64), frit.int8), (3, frit.float16)], group_size=64, step=2)
    assert (y.dtype, firsts.dtype) == (frit.int8, frit.float16)
    assert_equal(y, x[:, ::-1] + 2)
    assert_equal(firsts, x[:, 0])


def test_a_compile_error_carries_the_compilers_message(device):
    broken = frit.CustomKernel(
        "broken", inputs=["x"], outputs=["y"], wgsl="set_y(index, misspelt);", cuda="set_y(index, misspelt);"
    )
    pending = frit.arange(3.0) * 2
    for _ in range(2):
        with pytest.raises(frit.DeviceError, match="no source" if device.type == "cpu" else r"(?s)broken.*misspelt"):
            broken(pending)
    assert (pending + 1).tolist() == [1, 3, 5]


def test_misuse_is_named(device):
    kernel, x = scaled_product(), frit.ones(2, requires_grad=True)
    with pytest.raises(frit.AutogradError, match="scaled_product: the kernel has no gradient"):
        kernel(x, x, scale=1.0).sum().backward()
    with pytest.raises(frit.ValueError, match="scalars"):
        kernel(x, x)
    with pytest.raises(frit.ValueError, match="not an identifier"):
        frit.CustomKernel("k", inputs=["a b"], outputs=["y"])


def test_the_example(device):
    done = subprocess.run(["custom_kernel", "--device", str(device)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "The gradient agrees" in done.stdout


def test_the_examples_cuda_source_compiles(monkeypatch):
    monkeypatch.setenv("FRIT_CUDA_PRECOMPILE", "90")
    done = subprocess.run(["custom_kernel", "--device", "cpu"], capture_output=True, text=True)
    assert (done.returncode == 0) == HAS_COMPILER, done.stderr
