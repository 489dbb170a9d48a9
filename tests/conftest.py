import gc
import os
import signal
import zlib

import pytest
import torch

import frit

torch.set_num_threads(1)
# Which kernels the tests cover must not depend on timings, here or in the programs that they start.
os.environ["FRIT_VULKAN_TUNING"] = os.environ["FRIT_WEBGPU_TUNING"] = "0"
frit.set_vulkan_tuning(False)
frit.set_webgpu_tuning(False)
# Most kernels run once, so lavapipe would spend longer optimising them than running them.
os.environ.setdefault("GALLIVM_PERF", "nopt")
# A shell starts background jobs with Ctrl-C ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def has_default_limits():
    return os.environ.get("FRIT_WEBGPU_DEFAULT_LIMITS", "0") != "0"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the whole sweeps")
    parser.addoption("--cover", action="store_true", help="give a software GPU the table's whole cover too")
    parser.addoption("--pytorch", action="store_true", help="run the tests of frit.torch, and no others")
    parser.addoption("--shard", default="1/1", metavar="K/N", help="run only the K-th of N parts")
    parser.addoption("--device", action="append", help="test only this device; by default the first of each kind")


def pytest_ignore_collect(collection_path, config):
    # Importing frit.torch changes PyTorch for the whole process, so those tests get a run of their own.
    if collection_path.parent.name == "python" and collection_path.parent.parent.name == "tests":
        return (collection_path.name == "pytorch") != config.getoption("pytorch") or None
    return None


def pytest_configure(config):
    has_cuda = any(info.available and info.device.type == "cuda" for info in frit.devices())
    config.devices = config.getoption("device") or ["cpu", "vulkan", "webgpu"] + ["cuda"] * has_cuda
    # A software GPU takes a second to compile each row, so it gets a sample of the tables.
    software = {info.device for info in frit.devices() if info.software}
    wants_all = config.getoption("full") or config.getoption("cover")
    config.sampled_devices = [name for name in config.devices if frit.Device(name) in software and not wants_all]


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames and "case" not in metafunc.fixturenames:
        metafunc.parametrize("device", metafunc.config.devices, indirect=True)


def is_left_to_a_hardware_gpu(item):
    """A software GPU runs no published weights. As WebGPU, whose kernels are Vulkan's, it runs a third of the tests."""
    device = item.callspec.params.get("device") if hasattr(item, "callspec") else None
    if device not in item.config.sampled_devices:
        return False
    is_sampled = device.startswith("webgpu") and not {"case", "default_limits"} & set(item.fixturenames)
    return "published" in item.name or (is_sampled and zlib.crc32(item.nodeid.encode()) % 3 != 0)


def is_left_to_the_sweeps(item):
    if is_left_to_a_hardware_gpu(item):
        return True
    marker = item.get_closest_marker("sweep")
    if marker is None or not marker.kwargs.get("software_only"):
        return marker is not None
    return item.callspec.params["device"] in item.config.sampled_devices


def without_vulkan_twins(items, config):
    """What lavapipe runs as WebGPU it need not run as Vulkan too, but for the table and the back ends' own kernels."""
    if not {"vulkan", "webgpu"} <= set(config.sampled_devices):
        return items
    own = ("test_tensor_cores.py", "test_tuning.py", "test_replay.py")
    shared = (item for item in items if "case" not in item.fixturenames and item.path.name not in own)
    twins = {item.nodeid.replace("[webgpu", "[vulkan") for item in shared if "[webgpu" in item.nodeid}
    return [item for item in items if item.nodeid not in twins]


def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.getoption("shard").split("/"))
    if config.getoption("device"):
        items[:] = [item for item in items if "device" in item.fixturenames]
    if not (config.getoption("full") or config.getoption("cover")):
        items[:] = without_vulkan_twins([item for item in items if not is_left_to_the_sweeps(item)], config)
        if has_default_limits() and config.sampled_devices:  # This is the second run of these tests.
            items[:] = [item for i, item in enumerate(items) if i % 8 == 0 or "default_limits" in item.fixturenames]
    items[:] = items[part - 1 :: parts]


def pytest_collection_finish():
    # Walking the peers and the tables takes the collector so long that a program could end before a test signals it.
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and not item.get_closest_marker("may_skip"):
        report.outcome, report.longrepr = "failed", f"no test may be skipped: {report.longrepr}"
    return report


@pytest.fixture
def device(request):
    """Makes the device the default for the test."""
    frit.set_default_device(request.param)
    yield frit.Device(request.param)
    frit.set_default_device("cpu")


@pytest.fixture(params=["fused", "eager"])
def mode(request):
    frit.set_eager(request.param == "eager")
    return request.param


@pytest.fixture(autouse=True)
def fresh_state():
    frit.manual_seed(0)
    torch.manual_seed(0)
    yield
    frit.set_eager(False)
    frit.set_deterministic(False)
    frit.set_num_threads(0)
    frit.set_tf32()
    frit.set_cuda_precompile(0)
    frit.synchronize()  # A bad index must not be left for the next test.


@pytest.fixture
def default_limits():
    return has_default_limits()
