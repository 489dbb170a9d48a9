"""Times examples/control_loop.cpp beside the same program on libtorch."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

RUNS = 5


def build_peer(program: Path) -> None:
    """With frit's own compiler, against the libtorch of this Python's conda environment."""
    settings = Path(shutil.which("control_loop") or "").parents[1] / "CMakeCache.txt"
    compiler = re.findall(r"^CMAKE_CXX_COMPILER:\w+=(.*)", settings.read_text(), re.MULTILINE)[0]
    headers, libraries = Path(sys.prefix, "include"), Path(sys.prefix, "lib")
    command = [compiler, "-std=c++20", "-O2", "-pthread", Path(__file__).parents[1] / "peers/control_loop_peer.cpp"]
    command += ["-isystem", headers, "-isystem", headers / "torch/csrc/api/include", "-o", program, f"-L{libraries}"]
    command += [f"-Wl,-rpath,{libraries},--allow-shlib-undefined", "-ltorch_cpu", "-lc10"]
    subprocess.run(command, check=True)


def latencies(shared_file: Path, with_peer: bool) -> dict[str, list[tuple[float, float]]]:
    """The median and the 99.9th percentile of each run, in seconds. The sides take turns."""
    programs = {"frit": "control_loop"}
    if with_peer:
        programs["pytorch"] = f"{shared_file}.libtorch"
        build_peer(Path(programs["pytorch"]))
    found: dict[str, list[tuple[float, float]]] = {side: [] for side in programs}
    for _ in range(RUNS):
        for side, program in programs.items():
            median, tail, error = map(
                float, re.findall(r" (\d+\.\d+)(?: us|$)", subprocess.check_output(program, text=True))
            )
            if not error < 0.2:
                sys.exit(f"control-loop: {side}'s controller has not learnt")
            found[side].append((median / 1e6, tail / 1e6))
    return found
