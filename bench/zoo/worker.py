"""The process of one job. It warms up beside the others, and asks for a turn alone to be timed in."""

import gc
import os
import statistics
import sys
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from zoo.jobs import COMPILED_SIDES, Job, Settings
from zoo.sides import Side, prepared

CHECKED_STEPS, MOST_WARM_UP_STEPS, BLOCKS, PROFILE_ROWS = 4, 12, 3, 15
COUNTERS = ("plans_run", "plans_built", "kernels_launched", "cpu_fallbacks")


def counters(side: Side) -> dict[str, int]:
    return {name: side.frit.stats()[name] for name in (*COUNTERS, "kernels_compiled")} if side.frit else {}


def first_steps(side: Side) -> dict[str, Any]:
    side.synchronize()
    start = time.monotonic()  # The same clock as the scheduler's, which takes out the pauses.
    losses = [side.step(0).item()]
    side.synchronize()
    interval = (start, time.monotonic())
    losses += [side.step(number).item() for number in range(1, CHECKED_STEPS)]
    return {"first_step_interval": interval, "losses": losses}


def warm_up(side: Side) -> None:
    """Steps whose loss is not read may have other plans than the first ones."""
    for _ in range(MOST_WARM_UP_STEPS // 2):
        before = counters(side)
        side.step(0)
        side.step(1)
        side.synchronize()
        if all(counters(side).get(name) == before.get(name) for name in ("plans_built", "kernels_compiled")):
            return


def peak_bytes(side: Side) -> int | None:
    side.reset_peak()
    side.step(0)
    side.step(1)
    side.synchronize()
    return side.peak_bytes()


def block(side: Side, steps: int) -> tuple[float, float]:
    """Seconds for a step, and until the first step returned, which found the device idle."""
    start = time.perf_counter()
    side.step(0)
    host = time.perf_counter() - start
    for number in range(1, steps):
        side.step(number)
    side.synchronize()
    return (time.perf_counter() - start) / steps, host


def timed(side: Side, seconds: float) -> dict[str, Any]:
    block(side, 1)  # Meanwhile the work that the paused processes have queued drains.
    # After a pause, a GPU without a CUDA context takes a third of a second of work to reach its full clock.
    estimate = block(side, max(round(seconds * 2 / 3 / block(side, 2)[0]), 1))[0]
    steps = max(round(seconds / BLOCKS / estimate), 1)
    before = counters(side)
    times, host_times = zip(*(block(side, steps) for _ in range(BLOCKS)), strict=True)
    median = statistics.median(times)
    result = {"median": median, "spread": (max(times) - min(times)) / median, "host": statistics.median(host_times)}
    if after := counters(side):
        result["per_step"] = {name: (after[name] - before[name]) / (BLOCKS * steps) for name in COUNTERS}
        result["fallbacks"] = after["cpu_fallbacks"]
    return result


def write_profile(side: Side, result: dict[str, Any], file: Path) -> None:
    with side.frit.profile() as profile:
        side.step(0)
        side.synchronize()
    heading = f"a step takes {result['median'] * 1e3:.2f} ms, and the host {result['host'] * 1e3:.2f} ms"
    file.write_text(f"{heading}\n{result['per_step']}\n\n{profile.table(PROFILE_ROWS)}\n")


def measure(job: Job, settings: Settings, scheduler: Connection) -> None:
    is_cold = job.side in COMPILED_SIDES and not settings.warm_caches
    cache = settings.scratch / job.label
    if is_cold:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=str(cache / "inductor"), TRITON_CACHE_DIR=str(cache / "triton"))
    if not job.on_cpu:
        torch.set_num_threads(1)  # The other cores have workers of their own.
    side = prepared(job, settings, str(cache / "frit") if is_cold else None)
    facts = first_steps(side) | {"empty_caches": is_cold, "torch": str(torch.__version__)}
    facts |= {"mode": settings.inductor_mode} if job.side == "inductor" else {}
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()  # Autotuning leaves gigabytes that the other workers need.
    gc.collect()
    gc.freeze()  # A walk over all that the libraries hold would take as long as a block.
    warm_up(side)
    scheduler.send(("ready", facts | {"peak_bytes": peak_bytes(side)}))
    scheduler.recv()
    result = timed(side, settings.seconds)
    if side.frit and settings.profiles:
        scheduler.send(("timed", result))
        write_profile(side, result, settings.profiles / f"{job.label}.txt")
    scheduler.send(("done", result))


def main(job: Job, settings: Settings, scheduler: Connection) -> None:
    with (settings.logs / f"{job.label}.log").open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    try:
        measure(job, settings, scheduler)
    except Exception as error:
        traceback.print_exc()
        first_line = next(iter(str(error).strip().splitlines()), "")
        scheduler.send(("done", {"error": f"{type(error).__name__}: {first_line[:300]}"}))
