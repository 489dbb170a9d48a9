"""The zoo's stored figures and tables, and one run of its workers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from zoo import results, tables

ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def nothing_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "STORED", tmp_path / "none")


def side(milliseconds, last_loss=5.0):
    return {"median": milliseconds / 1e3, "losses": [7.0, last_loss]}


def test_a_peers_time_serves_every_device_of_its_card_alone(tmp_path):
    results.Results("cuda", "one card", tmp_path).record("vit", "eager", side(20))
    results.Results("cuda", "another", tmp_path).record("llama", "eager", side(30))
    results.Results("cuda", "one card", tmp_path).record("vit", "eager", {"error": "out of memory"})
    vulkan = results.Results("vulkan", "one card", tmp_path)
    assert vulkan.rows["vit"]["eager"] == side(20) and not vulkan.has_time("llama", "eager")
    assert results.Results("cuda", "another", tmp_path).has_time("llama", "eager")


def test_figures_of_other_sizes_are_dropped(tmp_path):
    stored = results.Results("cuda", "card", tmp_path)
    stored.rows["vit"]["sizes"] = {"batch": 1}
    stored.record("vit", "eager", side(20))
    assert not results.Results("cuda", "card", tmp_path).has_time("vit", "eager")


def test_only_checked_times_enter_the_means():
    rows = {
        "llama": {"eager": side(20), "frit": side(2.5)},
        "vit": {"eager": side(10), "frit": side(20), "inductor": {"error": "no compiler"}},
        "nerf": {"eager": side(10), "frit": side(1, last_loss=7.0)},
        "unet": {"frit": side(1)},
    }
    page = "Before\n| On CUDA, ms | Eager |\n|---|--:|\n\nAfter\n"
    lines = tables.filled_page(page, {"device": "cuda", "latest": "card", "cards": {"card": rows}}, None).splitlines()
    assert lines[3:] == [
        "| `llama` | 20.0 | | 2.5 | | | **8.00** |",
        "| `vit` | 10.0 | fails | 20.0 | | | **0.50** |",
        "| `nerf` | 10.0 | | wrong loss | | | |",
        "| `unet` | | | unchecked | | | |",
        "| Geometric mean | | | | | | **2.00** of 2 |",
        "| Worst | | | | | | **0.50**, `vit` |",
        "",
        "After",
    ]


def test_the_manual_shows_the_stored_runs():
    page = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    for file in (ROOT / "bench/results").glob("zoo-*.json"):
        assert tables.filled_page(page, json.loads(file.read_bytes()), None) == page


@pytest.mark.sweep
def test_workers_take_turns_and_a_failure_spares_the_rest(tmp_path):
    command = [sys.executable, ROOT / "bench/compare.py", "zoo", "stencil", "--device", "cpu", "--again"]
    command += ["--sides", "eager,inductor,frit-api", "--inductor-mode", "none such", "--workers", "3"]
    command += ["--seconds", "0.1", "--output", tmp_path, "--profiles", tmp_path, "--logs", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1 and done.stderr.endswith(": stencil.inductor.cpu\n")
    run = json.loads((tmp_path / "zoo-cpu.json").read_bytes())
    row = run["cards"][run["latest"]]["stencil"]
    assert results.objection("stencil", row, "frit-api", on_cpu=True) is None
    assert row["frit-api"]["per_step"]["plans_run"] == 1
    assert "the host" in (tmp_path / "stencil.frit-api.cpu.txt").read_text()
