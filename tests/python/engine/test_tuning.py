"""Vulkan's and WebGPU's choice of tiles: measured once, remembered, and right with whatever it finds."""

import os
import shutil

import pytest

from support import run_python

PROGRAM = """
    import os, re, numpy as np, frit
    log = []
    frit.set_log_callback(log.append)
    frit.set_dump(True)
    frit.set_default_device(os.environ["KIND"])
    def signs(*shape):
        return np.random.default_rng(shape).integers(-1, 2, shape).astype(np.float32)
    def source_of(m, k, n, dtype=np.float32):
        a, b = signs(m, k), signs(k, n)
        assert ((frit.asarray(a.astype(dtype)) @ frit.asarray(b.astype(dtype))).numpy() == a @ b).all()
        return [text for text in log if "band_height" in text][-1]
    def tile_of(m, k, n):
        source, befores = source_of(m, k, n), ("band_height[)]? [*] ", "(?:workgroup_size[(]|local_size_x = )")
        return [int(re.search(f"{before}([0-9]+)", source)[1]) for before in befores]
    def measured():
        return sum(text.startswith("measured the tiles") for text in log)
"""


def run(cache, statements, **variables):
    """The cache's folder is named after the kind of device."""
    tuning = {"FRIT_VULKAN_TUNING": "", "FRIT_WEBGPU_TUNING": ""}
    environment = os.environ | tuning | {"FRIT_KERNEL_CACHE": str(cache), "KIND": cache.name} | variables
    done = run_python(f"{PROGRAM}    {statements}", environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def remember(entry, speeds, matrix_speeds="1 1 1 1 1 1"):
    """Replaces the figures of a cache entry, which starts with their FNV-1a hash."""
    speeds = f"{speeds} {matrix_speeds}"
    digest = 0xCBF29CE484222325
    for byte in speeds.encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    entry.write_text(f"{digest:016x}"[::-1] + entry.read_text()[16:].rpartition("\n")[0] + "\n" + speeds)


def entry_in(cache, start):
    [entry] = [file for file in cache.iterdir() if file.read_bytes()[16:].lstrip().startswith(start)]
    return entry


@pytest.fixture(scope="module", params=["vulkan", "webgpu"])
def first_entry(request, tmp_path_factory):
    cache = tmp_path_factory.mktemp("kernels") / request.param
    large_twice = "tile_of(1024, 1024, 1024), tile_of(1025, 1024, 1024)"
    assert run(cache, f"tile_of(256, 256, 256); print(measured(), end=' '); {large_twice}; print(measured())") == "0 1"
    return entry_in(cache, b"tile speeds")


@pytest.fixture
def entry(first_entry, tmp_path):
    return shutil.copytree(first_entry.parent, tmp_path / first_entry.parent.name) / first_entry.name


def test_the_next_process_measures_only_if_the_entry_is_damaged(entry):
    *efficiencies, peak, busy_threads, _ = map(float, entry.read_text().splitlines()[-1].split()[:6])
    assert min(efficiencies) > 0 and max(efficiencies) == 1 and peak > 0 and busy_threads >= 1024
    large = "tile_of(1024, 1024, 1024); print(measured())"
    assert run(entry.parent, large) == "0"
    remember(entry, "0 0 0 0 0 0")
    assert run(entry.parent, large, FRIT_VULKAN_TUNING="0", FRIT_WEBGPU_TUNING="0") == "0"
    assert run(entry.parent, large) == "1"


def test_remembered_speeds_choose_the_tile_but_not_in_deterministic_mode(entry):
    for speeds, tile_and_threads in [
        ("1 0.1 0.1 1e9 256 1", [128, 128]),
        ("1 0.1 0.1 1e9 256 0", [128, 256]),
        ("0.1 1 0.1 1e9 256 1", [64, 128]),
        ("0.1 0.1 1 1e9 256 1", [32, 64]),
    ]:
        remember(entry, speeds)
        assert run(entry.parent, "print(tile_of(251, 80, 380))") == str(tile_and_threads)
    statement = "print(tile_of(2048, 32, 2048))"
    assert run(entry.parent, statement) == "[32, 64]"
    assert run(entry.parent, statement, FRIT_DETERMINISTIC="1") == "[128, 256]"


@pytest.mark.sweep
@pytest.mark.parametrize("first_entry", ["vulkan"], indirect=True)
def test_each_tile_of_cooperative_matrices_is_checked_and_one_that_was_wrong_is_never_used(entry):
    assert run(entry.parent, "source_of(1024, 1024, 1024, np.float16); print(measured())") == "1"
    matrix_entry = entry_in(entry.parent, b"matrix tile speeds")
    assert min(map(float, matrix_entry.read_text().splitlines()[-1].split()[7:])) > 0
    statement = "print('coopMatMulAdd' in source_of(251, 80, 380, np.float16))"
    for speeds, uses_matrices in [("1e9 0 1 0 0 0", True), ("1e9 0 0 0 0 0", False)]:
        remember(matrix_entry, "1 1 1 1e9 256 1", speeds)
        assert run(entry.parent, statement) == str(uses_matrices)
