"""WebGPU's choice of tiles: measured once, remembered, and right with whatever it finds."""

import os

import pytest

from support import run_python

PROGRAM = """
    import re, numpy as np, frit
    log = []
    frit.set_log_callback(log.append)
    frit.set_dump(True)
    frit.set_default_device("webgpu")
    def signs(*shape):
        return np.random.default_rng(shape).integers(-1, 2, shape).astype(np.float32)
    def tile_of(m, k, n):
        a, b = signs(m, k), signs(k, n)
        assert ((frit.asarray(a) @ frit.asarray(b)).numpy() == a @ b).all()
        source = [text for text in log if "fn multiply" in text][-1]
        return [int(re.search(f"{before}([0-9]+)", source)[1]) for before in ("band_height [*] ", "workgroup_size[(]")]
    def measured():
        return sum(text.startswith("measured the tiles") for text in log)
"""


def run(cache, statements, **variables):
    environment = os.environ | {"FRIT_KERNEL_CACHE": str(cache), "FRIT_WEBGPU_TUNING": ""} | variables
    done = run_python(f"{PROGRAM}    {statements}", environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def remember(entry, speeds):
    """Replaces the figures of a cache entry, which starts with their FNV-1a hash."""
    digest = 0xCBF29CE484222325
    for byte in speeds.encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    entry.write_text(f"{digest:016x}"[::-1] + entry.read_text()[16:].rpartition("\n")[0] + "\n" + speeds)


@pytest.fixture(scope="module")
def first_entry(tmp_path_factory):
    cache = tmp_path_factory.mktemp("kernels")
    large_twice = "tile_of(1024, 1024, 1024), tile_of(1025, 1024, 1024)"
    assert run(cache, f"tile_of(256, 256, 256); print(measured(), end=' '); {large_twice}; print(measured())") == "0 1"
    [entry] = cache.iterdir()
    return entry


@pytest.fixture
def entry(first_entry, tmp_path):
    copy = tmp_path / first_entry.name
    copy.write_bytes(first_entry.read_bytes())
    return copy


def test_the_next_process_measures_only_if_the_entry_is_damaged(entry):
    *efficiencies, peak, busy_threads, _ = map(float, entry.read_text().splitlines()[-1].split())
    assert min(efficiencies) > 0 and max(efficiencies) == 1 and peak > 0 and busy_threads >= 1024
    large = "tile_of(1024, 1024, 1024); print(measured())"
    assert run(entry.parent, large) == "0"
    remember(entry, "0 0 0 0 0 0")
    assert run(entry.parent, large, FRIT_WEBGPU_TUNING="0") == "0"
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
