"""Runs frit and PyTorch on the same work, checks that they agree, and prints their times."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
KERNELS = [
    *(f"matmul{variant}" for variant in ("", "-odd", "-tn", "-nt", "-tt", "-wide", "-row")),
    *(f"conv2d{variant}" for variant in ("", "-input-grad", "-weight-grad", "-stride-2", "-depthwise")),
    *("softmax", "softmax-10", "softmax-50304", "max-pool", "strided-scale", "chain", "copy"),
]
MEMORY_BOUND = ("softmax", "max-pool", "strided-scale", "chain", "copy", "matmul-row", "conv2d-depthwise")
UNPAIRED = ["record", "record-grad"]
NAMES = ["cnn", "cnn-python", *KERNELS, *UNPAIRED]


def output_of(*command: object) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    done = subprocess.run([str(part) for part in command], env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return done.stdout


def summary(seconds: list[float]) -> dict[str, float]:
    low, median, high = statistics.quantiles(seconds, n=4)
    return {"median": median, "spread": (high - low) / median}


def duration(side: dict[str, float] | None) -> str:
    if side is None:
        return ""
    micros = side["median"] * 1e6
    number = f"{micros / 1000:.2f} ms" if micros >= 1000 else f"{micros:.3g} us"
    return f"{number} ±{side['spread'] * 50:.0f}%"


def measure(name: str, device: str, peer: subprocess.Popen[str] | None, exchange: Path) -> dict[str, Any]:
    command = [sys.executable, HERE / "python_step.py"] if name == "cnn-python" else ["frit_bench"]
    row: dict[str, Any] = {
        "name": name,
        "frit": summary(list(map(float, output_of(*command, device, name, exchange).split()))),
    }
    if peer is not None and name not in UNPAIRED:
        assert peer.stdin is not None and peer.stdout is not None
        print(name.removesuffix("-python"), exchange, file=peer.stdin, flush=True)
        answer = json.loads(peer.stdout.readline() or sys.exit(f"PyTorch failed on {name}"))
        row |= {"pytorch": summary(answer["seconds"]), "peer": answer["peer"]}
        row["ratio"] = row["pytorch"]["median"] / row["frit"]["median"]
    if name.startswith(MEMORY_BOUND):
        row["bytes_per_second"] = exchange.stat().st_size / row["frit"]["median"]
    return row


def choose_device(asked: str | None) -> tuple[str, str]:
    for line in output_of("frit", "devices").splitlines():
        name, description = line.split(maxsplit=1)
        if name in (asked, f"{asked}:0") or (asked is None and description.endswith("(default)")):
            return name, description.removesuffix(" (default)")
    sys.exit(f"there is no device '{asked}'; `frit devices` lists them")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; by default all")
    parser.add_argument("--device", help="by default the best one present")
    parser.add_argument("--json", type=Path, default=HERE.parent / "build" / "bench.json", help="where the figures go")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    device, hardware = choose_device(arguments.device)

    # The peer has a process of its own, so that the two share no thread pool. It sleeps while frit is timed.
    command = [sys.executable, str(HERE / "peer.py"), "cpu" if device == "cpu" else "cuda"]
    peer = (
        None if arguments.alone else subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    )
    if peer is not None and peer.stdout is not None and not peer.stdout.readline():
        sys.exit("PyTorch cannot run this comparison; --alone times frit without it")
    print(f"{device}: {hardware}\n{'':20}{'frit':>18}{'PyTorch':>18}{'ratio':>8}{'GB/s':>8}")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.names or NAMES:
            rows.append(row := measure(name, device, peer, Path(folder) / "exchange.safetensors"))
            ratio = f"{row['ratio']:.2f}" if "ratio" in row else ""
            rate = f"{row['bytes_per_second'] / 1e9:.0f}" if "bytes_per_second" in row else ""
            print(
                f"{name:20}{duration(row['frit']):>18}{duration(row.get('pytorch')):>18}{ratio:>8}{rate:>8}", flush=True
            )
    if peer is not None:
        peer.communicate()
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps({"device": device, "hardware": hardware, "rows": rows}, indent=2) + "\n")


if __name__ == "__main__":
    main()
