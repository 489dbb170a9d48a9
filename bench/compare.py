"""Runs frit and PyTorch on the same work, checks that they agree, and prints their times."""

import argparse
import contextlib
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import zoo.command
from runners import control_loop, data_parallel
from workloads import finetuning, further_models, pipelines

HERE = Path(__file__).parent
KERNELS = [
    *(f"matmul{variant}" for variant in ("", "-odd", "-tn", "-nt", "-tt", "-wide", "-row", "-bf16", "-f16")),
    *(f"conv2d{variant}" for variant in ("", "-input-grad", "-weight-grad", "-stride-2", "-depthwise")),
    *("depthwise-input-grad", "depthwise-weight-grad", "conv3d", "conv-transpose", "avg-pool"),
    *("softmax", "softmax-10", "softmax-50304", "max-pool", "strided-scale", "chain", "copy"),
    *("attention", "attention-bf16"),
]
ARRAYS = [
    *("sum-all", "sum-columns", "sum-rows", "cumsum", "cumsum-columns", "cumsum-rows", "sort", "sort-rows"),
    *("topk", "topk-rows", "gather", "gather-rows", "scatter-sum", "scatter-max", "normal"),
]
STEPS = ["cnn", "gpt-small", "gpt2", "gpt2-f32", "resnet18", "resnet50"]
MEMORY_BOUND = ("softmax", "max-pool", "avg-pool", "strided-scale", "chain", "copy", "matmul-row", "conv2d-depthwise")
UNPAIRED = ["record", "record-grad"]
NAMES = [*STEPS, *(f"{name}-python" for name in STEPS), *KERNELS, *ARRAYS, *UNPAIRED]
ONNX = [f"onnx-{model}-{batch}" for model in ("resnet50", "minilm") for batch in (1, 32)]
QUANTIZED = [f"{form}-{kind}" for form in ("int8", "int4") for kind in ("decode", "prefill")]
LLAMA_ON_CPU = [f"llama-{size}-{row}" for size in ("135m", "1b") for row in QUANTIZED]
LLAMA_ON_CPU += ["llama-1b-bf16-decode", "llama-1b-bf16-prefill"]
LLAMA_ON_GPU = [f"llama-1b-{row}" for row in ("bf16-decode", "bf16-long", "bf16-streams", "bf16-prefill", *QUANTIZED)]
LLAMA_ON_GPU += ["llama-8b-bf16-decode", "llama-8b-int4-decode"]
LLAMA = list(dict.fromkeys(LLAMA_ON_CPU + LLAMA_ON_GPU))
NUMERICS = ["fft", "fft-2d", "fft-prime", "fft-rows", "cholesky", "solve", "svd", "cg", "spmm", "spmm-skewed"]
NAMES += [*further_models.WORKLOADS, *ONNX, *LLAMA, *NUMERICS, "jpeg-loader", "data-parallel", "control-loop"]
FLOAT8 = {"llama-fp8": "float8-tensor", "llama-fp8-rows": "float8-row"}
NAMES += [*FLOAT8, *finetuning.WORK, *pipelines.NAMES]
COLUMNS = f"{'':24}{'frit':>18}{'PyTorch':>18}{'ratio':>8}{'compiled':>18}{'ratio':>8}{'GB/s':>8}"


class Side:
    """A process that times blocks on request. Each side has its own, so that they share no thread pool."""

    def __init__(self, *command: object) -> None:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        self.command = [str(part) for part in command]
        self.process = subprocess.Popen(
            self.command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.facts = json.loads(self.receive())

    def send(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def receive(self) -> str:
        assert self.process.stdout is not None
        if line := str(self.process.stdout.readline()).strip():
            return line
        raise subprocess.CalledProcessError(self.process.wait(), " ".join(self.command))

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def time_block(self, pause: float) -> float:
        time.sleep(pause)
        self.send("")
        return float(self.receive())


def summary(seconds: list[float]) -> dict[str, float]:
    low, median, high = statistics.quantiles(seconds, n=4)
    return {"median": median, "spread": (high - low) / median}


def duration(side: dict[str, float] | None) -> str:
    if side is None:
        return ""
    micros = side["median"] * 1e6
    number = f"{micros / 1000:.2f} ms" if micros >= 1000 else f"{micros:.3g} us"
    return f"{number} ±{side['spread'] * 50:.0f}%"


def with_ratio(row: dict[str, Any], library: str) -> dict[str, Any]:
    if "pytorch" in row:
        row["pytorch"] |= {"ratio": row["pytorch"]["median"] / row["frit"]["median"], "library": library}
    return row


def measure_two_ranks(shared_file: Path, with_peer: bool) -> dict[str, Any]:
    row: dict[str, Any] = {
        side: summary(times) for side, times in data_parallel.step_times(shared_file, with_peer).items()
    }
    return with_ratio(row, "DDP on Gloo")


def measure_control_loop(shared_file: Path, with_peer: bool) -> dict[str, Any]:
    row: dict[str, Any] = {
        side: summary([median for median, _ in runs]) | {"tail": statistics.median(tail for _, tail in runs)}
        for side, runs in control_loop.latencies(shared_file, with_peer).items()
    }
    return with_ratio(row, "libtorch")


def measure_float8(name: str, device: str) -> dict[str, Any]:
    with contextlib.ExitStack() as running:
        sides = []
        for precision in (FLOAT8[name], "bfloat16"):
            sides.append(Side(sys.executable, "-m", "runners.llama_fp8", "--serve", device, precision))
            running.callback(sides[-1].stop)
        blocks = [[side.time_block(0) for side in sides] for _ in range(9)]
    ours, usual = (summary([block[i] for block in blocks]) for i in range(2))
    return with_ratio({"frit": ours, "pytorch": usual}, "frit in bfloat16")


def measure(name: str, device: str, peers: dict[str, Side], shared_file: Path) -> dict[str, Any]:
    if name in FLOAT8:
        return {"name": name} | measure_float8(name, device)
    if name == "data-parallel":
        return {"name": name} | measure_two_ranks(shared_file, bool(peers))
    if name == "control-loop":
        return {"name": name} | measure_control_loop(shared_file, bool(peers))
    in_python = name.endswith("-python") or name in further_models.WORKLOADS
    command = [sys.executable, "-m", "runners.python_step"] if in_python else ["frit_bench"]
    command = [sys.executable, "-m", "runners.jpeg_loader"] if name == "jpeg-loader" else command
    command = [sys.executable, "-m", "runners.numerics"] if name in NUMERICS else command
    if name in pipelines.NAMES:
        pipelines.prepare(name, str(shared_file))
        command = [sys.executable, "-m", "runners.pipelines"]
    if name in ONNX + LLAMA:
        kind = "onnx" if name in ONNX else "llm"
        with contextlib.redirect_stdout(sys.stderr):  # Only these rows need PyTorch in this process.
            importlib.import_module(f"peers.{kind}_peer").prepare(name, str(shared_file), device)
        command = [f"frit_{kind}_bench"]
    if name in finetuning.WORK:
        importlib.import_module("peers.finetuning_peer").prepare(name, str(shared_file))
        command = [sys.executable, "-m", "runners.finetuning"]
    ours = Side(*command, device, name, shared_file)
    try:
        return take_turns(name, device, ours, peers, shared_file)
    finally:
        ours.stop()


def take_turns(name: str, device: str, ours: Side, peers: dict[str, Side], shared_file: Path) -> dict[str, Any]:
    sides = {"frit": ours}
    for label, peer in peers.items():
        if name not in (*UNPAIRED, "lora-8b-int4") and (label == "pytorch" or name in STEPS[:3]):
            peer.send(f"{name.removesuffix('-python')} {shared_file}")
            sides[label], peer.facts = peer, json.loads(peer.receive())
    # The sides take turns, so that a change in the machine's load hits both. Idle OpenMP threads spin for 0.2 s.
    pause = 0.22 if device == "cpu" else 0
    count = 3 if device == "cpu" and name in pipelines.NAMES else 9  # These take many seconds.
    blocks = [[side.time_block(pause) for side in sides.values()] for _ in range(count)]
    row: dict[str, Any] = {"name": name}
    for i, (label, side) in enumerate(sides.items()):
        side.send("done")
        row[label] = summary([block[i] for block in blocks]) | side.facts
        if label != "frit":
            row[label]["ratio"] = row[label]["median"] / row["frit"]["median"]
    ours.process.communicate()
    if name.startswith(MEMORY_BOUND):
        row["bytes_per_second"] = shared_file.stat().st_size / row["frit"]["median"]
    if name in LLAMA and name.endswith(("-decode", "-long")):
        work = importlib.import_module("peers.llm_peer").Work.of(name, device)
        row["bytes_per_second"] = work.bytes_read(Path(f"{shared_file}.model")) / row["frit"]["median"]
    return row


def describe(row: dict[str, Any]) -> str:
    line = f"{row['name']:24}{duration(row['frit']):>18}"
    for peer in (row.get("pytorch"), row.get("compiled")):
        line += f"{duration(peer):>18}{peer['ratio']:8.2f}" if peer else " " * 26
    line = (line + (f"{row['bytes_per_second'] / 1e9:8.0f}" if "bytes_per_second" in row else "")).rstrip()
    if (library := row.get("pytorch", {}).get("library", "PyTorch")) != "PyTorch":
        line += f"  against {library}"
    if row["name"] in (*LLAMA, *finetuning.WORK):
        rates = (f"{1 / row[side]['median']:.1f}" for side in ("frit", "pytorch") if side in row)
        line += f"\n  tokens per second: {' against '.join(rates)}"
    if row["name"] in finetuning.WORK:
        peaks = (f"{row[side]['peak_bytes'] / 1e9:.2f} GB" for side in ("frit", "pytorch") if side in row)
        line += f"\n  peak memory: {' against '.join(peaks)}"
    if "tail" in row["frit"]:
        tails = (f"{row[side]['tail'] * 1e6:.1f} us" for side in ("frit", "pytorch") if side in row)
        line += f"\n  99.9th percentile: {' against '.join(tails)}"
    if "one_rank" in row:
        line += f"\n  two ranks have {2 * row['one_rank']['median'] / row['frit']['median']:.2f} times one's throughput"
    if "tenfold" in row:
        line += f"\n  ten times the size takes {row['tenfold']['median'] / row['frit']['median']:.1f} times as long"
    if "first_step" not in (ours := row["frit"]):
        return line
    line += f"\n  first step {ours['first_step']:.2f} s, peak memory {ours['peak_bytes'] / 1e6:.0f} MB"
    if "peak_bytes" in row.get("pytorch", {}):
        line += f" (PyTorch {row['pytorch']['peak_bytes'] / 1e6:.0f} MB)"
    return line + (f", host work {ours['host'] * 1e6:.0f} us" if "host" in ours else "")


def default_names(device: str) -> list[str]:
    """GPT-2 would take minutes for a step on the CPU, and 16-bit products gain only with tensor cores."""
    narrow = ("resnet50", "attention-bf16", "gpt-varying-bf16", "experts", "matmul-bf16", "matmul-f16")
    on_cpu = ("jpeg-loader", "data-parallel", "control-loop")
    by_kind = {
        "cpu": ("gpt2", "gpt-varying-later", "whisper-small", *narrow),
        "webgpu": ("gpt2-python", *on_cpu, *narrow),
    }
    unsuited = by_kind.get(device.split(":")[0], on_cpu)
    names = [name for name in NAMES if name not in LLAMA or name in llama_rows(device)]
    own_lora = "lora-135m" if device == "cpu" else "lora-1b"
    names = [name for name in names if name not in finetuning.WORK or name == own_lora]
    names = [name for name in names if name not in FLOAT8 or device.startswith("cuda")]
    return [name for name in names if not name.startswith(unsuited) and (name != "gpt2" or unsuited == on_cpu)]


def llama_rows(device: str) -> list[str]:
    return LLAMA_ON_CPU if device == "cpu" else LLAMA_ON_GPU


def choose_device(asked: str | None) -> tuple[str, str]:
    for line in subprocess.check_output(["frit", "devices"], text=True).splitlines():
        name, description = line.split(maxsplit=1)
        if name in (asked, f"{asked}:0") or (asked is None and description.endswith("(default)")):
            return name, description.removesuffix(" (default)")
    sys.exit(f"there is no device '{asked}'; `frit devices` lists them")


def main() -> None:
    if "zoo" in (words := sys.argv[1:]):
        words.remove("zoo")
        return zoo.command.main(words)
    if "serve" in words:
        words.remove("serve")
        importlib.import_module("serve").main(words)  # It needs PyTorch in this process.
        return None
    epilog = "See also `zoo --help` and `serve --help`."
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=epilog)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"any of {', '.join(NAMES)}, or the groups arrays, onnx, llama and numerics; by default all that suit",
    )
    parser.add_argument("--device", help="by default the best one present")
    parser.add_argument("--json", type=Path, default=HERE.parent / "build" / "bench.json", help="where the figures go")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out, which CUDA is compared with too")
    parser.add_argument("--tenfold", action="store_true", help="also time array functions at ten times the size")
    arguments = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(HERE), *filter(None, [os.getenv("PYTHONPATH")])])  # For the sides.
    device, hardware = choose_device(arguments.device)
    groups = {"arrays": ARRAYS, "onnx": ONNX, "llama": llama_rows(device), "numerics": NUMERICS}
    names = [one for name in arguments.names for one in groups.get(name, [name])]
    if unknown := [name for name in names if name not in NAMES or (name in LLAMA and name not in groups["llama"])]:
        parser.error(f"unknown workloads on {device}: {', '.join(unknown)}")

    modes = ["pytorch", "compiled"] if device.startswith("cuda") and not arguments.eager else ["pytorch"]
    theirs = "cpu" if device == "cpu" else "cuda"

    def start_peers() -> dict[str, Side]:
        try:
            return {
                mode: Side(sys.executable, "-m", "peers.peer", theirs, mode) for mode in modes if not arguments.alone
            }
        except subprocess.CalledProcessError as error:
            sys.exit(str(error))

    peers = start_peers()
    print(f"{device}: {hardware}\n{COLUMNS}")
    rows: list[dict[str, Any]] = []
    failed: list[str] = []
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        shared_file = Path(folder) / "exchange.safetensors"
        for name in names or default_names(device):
            try:
                row = measure(name, device, peers, shared_file)
                if arguments.tenfold and name in ARRAYS:
                    row["tenfold"] = measure(f"{name}-tenfold", device, {}, shared_file)["frit"]
            except subprocess.CalledProcessError as error:  # One row must not cost the rest of a long run.
                print(f"{name:24}failed: {error}", flush=True)
                failed.append(name)
                for peer in peers.values():
                    peer.stop()
                peers = start_peers()
                continue
            rows.append(row)
            print(describe(row), flush=True)
            # After each row, so that a run that is cut short keeps its figures.
            arguments.json.write_text(
                json.dumps({"device": device, "hardware": hardware, "rows": rows}, indent=2) + "\n"
            )
    ratios = [row["pytorch"]["ratio"] for row in rows if row["name"] in ARRAYS and "pytorch" in row]
    if len(ratios) == len(ARRAYS):
        print(f"array functions: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    for peer in peers.values():
        peer.process.communicate()
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
