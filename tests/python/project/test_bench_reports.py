"""The chart and the tables that are made from the benchmark's JSON."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCH = Path(__file__).parents[3] / "bench"
PAGE = """\
| Name | Work | CUDA | CPU |
|---|---|--:|--:|
| `a` | One | 1 us, **9.00** | 2 ms, **1.00**† |
| `b` | Two | 2 us, **9.00** | |
| `c` | Three | 3 us, **9.00** | |
| Geometric mean | | **9.00** | **1.00** |

| Name | Work |
|---|---|
| `a` | CPU |
"""


def run(script, *arguments):
    return subprocess.run([sys.executable, BENCH / script, *arguments], capture_output=True, text=True, timeout=600)


def fill(folder, **ratios):
    ours = {"median": 0.0125, "spread": 0.08}
    rows = [{"name": name, "frit": ours, "pytorch": {"ratio": ratio}} for name, ratio in ratios.items()]
    (folder / "run.json").write_text(json.dumps({"device": "cpu", "rows": rows}))
    (folder / "page.md").write_text(PAGE, encoding="utf-8")
    done = run("tables.py", folder / "run.json", "--page", folder / "page.md")
    return done, (folder / "page.md").read_text(encoding="utf-8")


def test_the_chart_shows_gains_and_losses_and_keeps_names_as_text(tmp_path):
    rows = [{"name": "cnn", "pytorch": {"ratio": 4.0}}, {"name": "unet", "pytorch": {"ratio": 0.5}}, {"name": "vit"}]
    (tmp_path / "run.json").write_text(json.dumps({"device": "cpu", "hardware": "<b>R&D</b>", "rows": rows}))
    command = ["chart.py", tmp_path / "run.json", "--output", tmp_path / "chart.svg"]
    assert run(*command).returncode == 0
    chart = ElementTree.parse(tmp_path / "chart.svg")
    texts = {element.text for element in chart.iterfind("{*}text")}
    assert {"cpu: <b>R&D</b>", "4.00", "0.50"} < texts and "vit" not in texts
    gain, loss = ([float(bar.get(name)) for name in ("x", "width")] for bar in chart.findall("{*}rect")[-2:])
    assert gain == pytest.approx([sum(loss), 2 * loss[1]], abs=0.2)
    assert "no ratio" in run(*command, "--rows", "vit").stderr


def test_a_run_fills_the_column_of_its_device_alone(tmp_path):
    done, page = fill(tmp_path, a=8, b=0.5, elsewhere=3)
    assert done.returncode == 0 and done.stdout.endswith("by hand: elsewhere\n")
    lines, before = page.splitlines(), PAGE.splitlines()
    assert lines[2:6] == [
        "| `a` | One | 1 us, **9.00** | 12.50 ms ±4%, **8.00** |",
        "| `b` | Two | 2 us, **9.00** | 12.50 ms ±4%, **0.50** |",
        "| `c` | Three | 3 us, **9.00** | |",
        "| Geometric mean | | **9.00** | **2.00** |",
    ]
    assert lines[:2] + lines[6:] == before[:2] + before[6:]


def test_a_partial_run_leaves_the_page_as_it_was(tmp_path):
    done, page = fill(tmp_path, b=2)
    assert done.returncode != 0 and "no ratio for 'a'" in done.stderr and page == PAGE


def test_the_manual_shows_the_stored_runs(tmp_path):
    runs = [BENCH / "results" / f"{device}.json" for device in ("cuda", "vulkan", "webgpu", "cpu")]
    for page in (BENCH.parent / "README.md", BENCH.parent / "docs/performance.md"):
        (tmp_path / page.name).write_bytes(page.read_bytes())
        assert run("tables.py", *runs, "--page", tmp_path / page.name).returncode == 0
        assert (tmp_path / page.name).read_bytes() == page.read_bytes()
    assert run("chart.py", *runs, "--output", tmp_path / "speed.svg").returncode == 0
    assert (tmp_path / "speed.svg").read_bytes() == (BENCH.parent / "docs/speed.svg").read_bytes()
