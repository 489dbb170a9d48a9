"""Times training steps of the zoo's models on frit and on PyTorch, and merges the figures into the stored ones."""

import argparse
import contextlib
import math
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from zoo.catalogue import MODELS, OWN
from zoo.jobs import FRIT_SIDES, PEER_SIDES, Job, Settings
from zoo.results import STORED, Results, Row, objection
from zoo.scheduler import Limits, Result, Scheduler
from zoo.tables import DEVICE_TITLES, table

SIDES = PEER_SIDES + FRIT_SIDES
CORES = len(os.sched_getaffinity(0))


def parsed(words: list[str]) -> argparse.Namespace:
    def listed(text: str) -> list[str]:
        return list(dict.fromkeys(text.split(",")))

    def positive(text: str) -> float:
        if not float(text) > 0:
            raise ValueError(text)
        return float(text)

    parser = argparse.ArgumentParser(prog="./dev bench zoo", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}; by default all")
    add(
        "--device", type=listed, action="extend", help="frit's devices, with commas; by default cuda if present, or cpu"
    )
    add("--sides", type=listed, default=SIDES, help=f"any of {','.join(SIDES)}; by default all")
    add("--again", action="store_true", help="time the peers even where this card has their times")
    add("--missing", action="store_true", help="skip frit's sides too where they have times, to finish a run")
    add("--time-limit", type=positive, default=math.inf, help="seconds for the whole run")
    add("--timeout", type=positive, default=300, help="seconds for one side of a model to get warm")
    add("--seconds", type=positive, help="of timed steps for each side; by default 0.45 on a GPU and 3 on the CPU")
    add("--workers", type=positive, help="processes at a time; by default one for each core, or one for the CPU")
    add("--gigabytes", type=positive, help="of the GPU's memory to plan with; by default nine tenths")
    add("--warm-caches", action="store_true", help="let compiled sides use kernel caches, and compare no first steps")
    add("--inductor-mode", default="default", help="the mode of torch.compile")
    add("--no-fork", action="store_true", help="import the libraries anew for each side")
    add("--output", type=Path, default=STORED, help="the folder for zoo-DEVICE.json")
    add("--profiles", type=Path, help="a folder for the costliest kernels of each of frit's sides")
    add("--logs", type=Path, default=STORED.parents[1] / "build" / "zoo", help="a folder for each side's output")
    arguments = parser.parse_intermixed_args(words)
    arguments.device = arguments.device or ["cuda" if nvidia_card() else "cpu"]
    kinds = [device if device.startswith("cpu") else device.split(":")[0] for device in arguments.device]
    for asked, known in ((arguments.names, MODELS), (arguments.sides, SIDES), (kinds, DEVICE_TITLES)):
        if unknown := [word for word in asked if word not in known]:
            parser.error(f"{', '.join(unknown)}: not one of {', '.join(known)}")
    if "cpu" in kinds and len(kinds) > 1:
        parser.error("the CPU needs a run of its own, since a GPU's workers would take its cores")
    return arguments


def nvidia_card() -> tuple[str, float] | None:
    """The name and gigabytes of the first card. Asking CUDA would take seconds and a share of its memory."""
    with contextlib.suppress(OSError, ValueError, IndexError, subprocess.CalledProcessError):
        query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits"]
        name, mebibytes = subprocess.check_output(query, text=True).splitlines()[0].rsplit(",", 1)
        return name, float(mebibytes) * 2**20 / 1e9
    return None


def processor() -> str:
    """Virtual machines give several generations one name, which only the numbers tell apart."""
    facts = dict(re.findall(r"^(cpu family|model|model name)\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M))
    generation = "".join(f", {name} {facts[name]}" for name in ("cpu family", "model") if name in facts)
    return f"{facts.get('model name', platform.machine())}{generation}, {CORES} cores"


def planned_jobs(arguments: argparse.Namespace, results: dict[str, Results]) -> list[Job]:
    """Eager first, whose losses check the others; then Inductor, which takes longest."""
    names, first = list(dict.fromkeys(arguments.names or MODELS)), next(iter(results.values()))

    def is_kept(name: str, side: str) -> bool:
        mode = first.rows[name].get(side, {}).get("mode", arguments.inductor_mode)
        return first.has_time(name, side) and mode == arguments.inductor_mode and not arguments.again

    peer_device = "cpu" if first.device == "cpu" else "cuda"
    peers = [Job(name, side, peer_device) for side in PEER_SIDES for name in names if not is_kept(name, side)]
    ours = [
        Job(name, side, device)
        for side in FRIT_SIDES
        for device, stored in results.items()
        for name in names
        if (side != "frit-api" or name in OWN) and not (arguments.missing and stored.has_time(name, side))
    ]
    return [job for job in peers + ours if job.side in arguments.sides]


def describe(job: Job, row: Row) -> str:
    result, line = row[job.side], f"{job.name:13}{job.side:14}{job.device:7}"
    if "median" in result:
        line += f"{result['median'] * 1e3:8.2f} ms ±{result['spread'] * 50:.0f}%"
        if job.side != "eager" and "median" in row.get("eager", {}):
            line += f", {row['eager']['median'] / result['median']:.2f} of eager's speed"
        line += f", host {result['host'] * 1e3:.1f} ms, first step {result['first_step']:.1f} s"
        line += f", {result['peak_bytes'] / 1e6:.0f} MB" if result["peak_bytes"] else ""
        if counts := result.get("per_step"):
            line += f", {counts['plans_run']:.3g} plans ({counts['plans_built']:.2g} new)"
            line += f", {counts['kernels_launched']:.0f} kernels, {result['fallbacks']} fallbacks in all"
        if reason := objection(job.name, row, job.side, job.on_cpu):
            line += f"; NOT ACCEPTED, {reason}: {result['losses']} against {row.get('eager', {}).get('losses')}"
    return line + (f" failed: {result['error']}" if "error" in result else "")


def prepare_environment() -> None:
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]
    os.environ["PYTHONPATH"] = os.pathsep.join([str(STORED.parent), *filter(None, [os.getenv("PYTHONPATH")])])
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Otherwise asking for CUDA makes it unusable after a fork.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # Paused workers must be ended too.


def main(words: list[str]) -> None:
    arguments = parsed(words)
    prepare_environment()
    on_cpu = arguments.device == ["cpu"]
    hardware, gigabytes = (processor(), math.inf) if on_cpu else nvidia_card() or ("an unknown GPU", 8)
    results = {device: Results(device, hardware, arguments.output) for device in arguments.device}
    jobs, failed = planned_jobs(arguments, results), []

    def report(job: Job, result: Result) -> None:
        concerned = list(results.values()) if job.side in PEER_SIDES else [results[job.device]]
        for stored in concerned:
            stored.record(job.name, job.side, result)
        row = concerned[0].rows[job.name] | {job.side: result}
        print(describe(job, row), flush=True)
        if "error" in result:
            failed.append(job)

    for folder in filter(None, [arguments.logs, arguments.profiles]):
        folder.mkdir(parents=True, exist_ok=True)
    seconds = arguments.seconds or (3 if on_cpu else 0.45)
    limits = Limits(
        workers=math.ceil(arguments.workers or (1 if on_cpu else CORES)),
        gigabytes=arguments.gigabytes or 0.9 * gigabytes,
        job_seconds=arguments.timeout,
        turn_seconds=10 + 10 * seconds,
        total_seconds=arguments.time_limit,
    )
    print(f"{', '.join(results)}: {hardware}; {len(jobs)} to time", flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        caches, mode = arguments.warm_caches, arguments.inductor_mode
        settings = Settings(seconds, caches, mode, arguments.profiles, arguments.logs, Path(scratch))
        unfinished = Scheduler(settings, limits, not arguments.no_fork, report).run(jobs)
    for device, stored in results.items():
        print(f"\n{table(device, stored.rows)}")
    wrong = [
        job
        for job in jobs
        if job.side in FRIT_SIDES and job not in unfinished
        if objection(job.name, results[job.device].rows[job.name], job.side, on_cpu) == "wrong loss"
    ]
    problems = {f"failed (see {arguments.logs})": failed, "wrong loss": wrong, "out of time": unfinished}
    lines = [f"{kind}: {' '.join(job.label for job in found)}" for kind, found in problems.items() if found]
    sys.exit("\n".join(lines) or None)
