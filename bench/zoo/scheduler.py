"""Runs jobs side by side, and pauses all the others while one is timed.

A lock would not do: a first step holds the GPU for a minute of compiling, and an eager step is bound by the host, so
it needs quiet cores as well.
"""

import contextlib
import importlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from zoo.catalogue import MODELS
from zoo.jobs import Job, Settings

Result = dict[str, Any]


@dataclass(frozen=True)
class Limits:
    workers: int
    gigabytes: float
    job_seconds: float
    turn_seconds: float
    total_seconds: float


def work(job: Job, settings: Settings, scheduler: Connection) -> None:
    os.setpgid(0, 0)  # So that its compilers pause and end with it.
    importlib.import_module("zoo.worker").main(job, settings, scheduler)


@dataclass
class Worker:
    job: Job
    process: Any
    pipe: Connection
    gigabytes: float
    started: float = field(default_factory=time.monotonic)
    result: Result = field(default_factory=dict)

    def send_signal(self, number: int) -> None:
        try:
            os.killpg(self.process.pid, number)
        except ProcessLookupError:  # It has no group yet, or has ended.
            if self.process.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.process.pid, number)

    def receive(self) -> str:
        """The worker's state. What it has measured goes into `result`."""
        try:
            state, facts = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join(5)
            state, facts = "done", {"error": f"the process ended with status {self.process.exitcode}"}
        self.result |= facts
        return str(state)


class Scheduler:
    def __init__(self, settings: Settings, limits: Limits, forked: bool, report: Callable[[Job, Result], None]) -> None:
        self.settings, self.limits, self.report = settings, limits, report
        self.context: Any = multiprocessing.get_context("forkserver" if forked else "spawn")
        self.context.set_forkserver_preload(["zoo.preload"])
        self.deadline = time.monotonic() + limits.total_seconds
        self.waiting: list[Job] = []
        self.running: list[Worker] = []
        self.pauses: list[tuple[float, float]] = []
        self.retried: set[Job] = set()

    def run(self, jobs: list[Job]) -> list[Job]:
        """Returns the jobs that the time limit left without a result."""
        self.waiting = list(jobs)
        try:
            while (self.waiting or self.running) and time.monotonic() < self.deadline:
                self.start_what_fits()
                self.serve_next()
            return [worker.job for worker in self.running] + self.waiting
        finally:
            for worker in self.running:
                worker.send_signal(signal.SIGKILL)

    def gigabytes_for(self, job: Job) -> float:
        if job in self.retried:
            return self.limits.gigabytes / 2
        return 0 if job.on_cpu else MODELS[job.name].gigabytes

    def start_what_fits(self) -> None:
        while self.waiting and len(self.running) < self.limits.workers:
            needed = self.gigabytes_for(self.waiting[0])
            if self.running and needed + sum(worker.gigabytes for worker in self.running) > self.limits.gigabytes:
                return
            job, (ours, theirs) = self.waiting.pop(0), self.context.Pipe()
            process = self.context.Process(target=work, args=(job, self.settings, theirs))
            process.start()
            theirs.close()
            self.running.append(Worker(job, process, ours, needed))

    def serve_next(self) -> None:
        ready = multiprocessing.connection.wait([worker.pipe for worker in self.running], timeout=0.5)
        for worker in list(self.running):
            if worker.pipe in ready:
                if worker.receive() == "ready":
                    self.give_turn(worker)
                return self.finish(worker)
            if self.unpaused_seconds(worker.started, time.monotonic()) > self.limits.job_seconds:
                worker.result["error"] = f"not warm after {self.limits.job_seconds:g} s"
                return self.finish(worker)

    def give_turn(self, worker: Worker) -> None:
        others, start = [other for other in self.running if other is not worker], time.monotonic()
        for other in others:
            other.send_signal(signal.SIGSTOP)
        with contextlib.suppress(ConnectionError):  # Receiving will tell how it ended.
            worker.pipe.send("go")
        state, end = "ready", min(start + self.limits.turn_seconds, self.deadline)
        while state != "done" and worker.pipe.poll(max(end - time.monotonic(), 0)):
            state = worker.receive()
        if state == "ready":
            worker.result["error"] = f"its timed steps did not end in {end - start:.0f} s"
        for other in others:
            other.send_signal(signal.SIGCONT)
        self.pauses.append((start, time.monotonic()))

    def unpaused_seconds(self, start: float, end: float) -> float:
        return end - start - sum(max(min(end, to) - max(start, since), 0) for since, to in self.pauses)

    def finish(self, worker: Worker) -> None:
        worker.send_signal(signal.SIGKILL)
        worker.process.join(10)  # Its memory is free only then.
        self.running.remove(worker)
        job, result = worker.job, worker.result
        if interval := result.pop("first_step_interval", None):
            result["first_step"] = self.unpaused_seconds(*interval)
        error = result.get("error", "").lower().replace(" ", "").replace("_", "")
        if ("outofmemory" in error or "allocfailed" in error) and job not in self.retried:
            self.retried.add(job)  # Its neighbours may be to blame.
            self.waiting.append(job)
        else:
            self.report(job, result)
