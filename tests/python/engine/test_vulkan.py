"""What is particular to Vulkan: optional features, barriers, the validation layers, its caches and failing drivers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import frit
import vulkan_steps
from support import is_software, logging, run_python, sampled
from tiny_models import save_tiny_llama

FEATURES = ["all", "matrix_registers", "int64", "matrices", "subgroups", "bfloat16", "float16", "float64", "int8"]
FEATURES += ["int16", "atomics", "unified_memory", "timestamps"]
VALIDATION = {
    "VK_ADD_LAYER_PATH": f"{sys.prefix}/share/vulkan/explicit_layer.d",
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_VALIDATE_SYNC": "1",
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    "VK_LAYER_REPORT_FLAGS": "error,warn,info",
    "VK_LAYER_CHECK_SHADERS_CACHING": "0",
}
STATUS = "WARNING-CreateInstance-status-message"


def run_steps(*arguments, **variables):
    command = [sys.executable, vulkan_steps.__file__, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    save_tiny_llama(folder)
    return folder


@pytest.fixture(scope="module")
def expected(model):
    return [float(word) for word in run_steps("cpu", model).split()]


@pytest.mark.parametrize("disabled", sampled(["", *FEATURES], range(2)))
def test_training_and_decoding_are_right_and_valid_without_any_feature(disabled, model, expected):
    printed = run_steps("vulkan", model, FRIT_VULKAN_DISABLE=disabled, **VALIDATION)
    # The layers' one message says that they are on.
    assert re.findall(r"Validation \w+: \[ (\S+)", printed) == [STATUS] and "SYNCHRONIZATION" in printed, printed
    numbers = [float(word) for line in re.findall(r"^[-\d. ]+$", printed, re.M) for word in line.split()]
    np.testing.assert_allclose(numbers[:4], expected[:4], rtol=2e-3)
    assert numbers[4:] == expected[4:] and numbers[3] < numbers[0]


def test_programs_learn_what_the_device_has():
    program = """
        import frit
        print(frit.mixed_precision_dtype("vulkan"), frit.mixed_precision_dtype("cpu"))
        print(frit.asarray([1 / 3], dtype=frit.float64, device="vulkan").square().item())
    """

    def run(disabled):
        return run_python(program, os.environ | {"FRIT_VULKAN_DISABLE": disabled})

    assert run("bfloat16").stdout.split() == [str(frit.float16), "None", str(1 / 9)]
    done = run("matrices,float64")
    assert done.stdout == "None None\n" and re.search("DTypeError.*vulkan:0 has no float64", done.stderr)
    assert "'tensor_cores' is no Vulkan feature that can be disabled; those are all, " in run("tensor_cores").stderr


def test_only_dependent_kernels_wait_for_each_other():
    x = frit.rand(37, 41, device="vulkan")
    a, b, c = x + 1, x[1:] + 2, x[2:] + 3
    frit.eval(a, b, c)

    def barriers_for(*results):
        with logging() as messages:
            frit.eval(*results)
        return [message for message in messages if message.startswith("dispatches")]

    assert barriers_for(a.sum(1), b.exp(), c.amax(0)) == ["dispatches: 3, barriers: 0"]
    assert barriers_for((a.sum(1)[:, None] * a).amax(0), b.exp()) == ["dispatches: 3, barriers: 1"]


def test_the_next_process_compiles_nothing(tmp_path):
    program = """
        import frit
        print(frit.arange(5.0, device="vulkan").exp().argmax().item(), frit.stats().kernels_compiled > 0)
    """
    printed = [run_python(program, os.environ | {"FRIT_KERNEL_CACHE": str(tmp_path)}).stdout for _ in range(2)]
    assert printed == ["4 True\n", "4 False\n"]


def with_failing_driver(source):
    return run_python(
        source, os.environ | {"LD_PRELOAD": str(Path(frit.__file__).parents[2] / "tests/libfailing_vulkan.so")}
    )


def test_a_lost_device_raises_from_then_on():
    done = with_failing_driver("""
        import os, frit
        x = frit.ones(3, device="vulkan")
        print(x.sum().item())
        for failure in ("lost", ""):
            os.environ["VULKAN_FAILURE"] = failure
            try:
                (x * 2).tolist()
            except frit.DeviceLost as error:
                print(error)
        print(frit.ones(2).sum().item())
    """)
    lost = "vulkan:0 was lost, and its tensors with it; restart the program"
    assert (done.stdout.splitlines(), done.returncode) == (["3.0", lost, lost, "2.0"], 0), done.stderr


def test_work_goes_on_after_the_driver_ran_out_of_memory():
    done = with_failing_driver("""
        import os, frit
        x = frit.arange(3.0, device="vulkan")
        frit.eval(x)
        os.environ["VULKAN_FAILURE"] = "full"
        try:
            frit.eval(x.expand(50_000_000, 3) + 1)
        except frit.OutOfMemory as error:
            print("vulkan:0" in str(error))
        os.environ["VULKAN_FAILURE"] = ""
        print((x + 1).tolist())
    """)
    assert (done.stdout, done.returncode) == ("True\n[1.0, 2.0, 3.0]\n", 0), done.stderr


def test_it_is_preferred_to_webgpu_unless_it_is_software():
    kinds = [info.device.type for info in frit.devices()]
    assert kinds.index("vulkan") < kinds.index("webgpu")
    done = run_python("import frit; print(frit.best_device())", os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.stdout == ("cpu\n" if is_software(frit.Device("vulkan")) else "vulkan:0\n")
