"""Processes that take one name after another. A crash or a hang costs one verdict and a new process."""

import contextlib
import multiprocessing
import multiprocessing.connection
import time
import warnings

import torch

from .verdicts import CRASH, Verdict


def serve(pipe, device, judge):
    import frit.torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    frit.set_num_threads(1)
    frit.torch.use(device)
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(judge(pipe.recv()))


class Worker:
    def __init__(self, device, judge):
        # Importing the table may start CUDA, which does not survive a fork.
        context = multiprocessing.get_context("spawn" if device.startswith("cuda") else "fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, device, judge), daemon=True)
        self.process.start()
        theirs.close()

    def give(self, name):
        self.name, self.began = name, time.monotonic()
        self.pipe.send(name)

    def answer(self):
        try:
            return self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            return Verdict(CRASH, f"the process ended with status {self.process.exitcode}")

    def end(self):
        self.process.kill()
        self.process.join()


def judged(names, device, judge, processes, timeout, deadline):
    """Yields names with their verdicts and seconds as they come, until the monotonic clock reaches `deadline`."""
    waiting, idle, busy = names[::-1], [], []
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < processes:
                busy.append(idle.pop() if idle else Worker(device, judge))
                busy[-1].give(waiting.pop())
            ready = multiprocessing.connection.wait([worker.pipe for worker in busy], timeout=0.2)
            for worker in list(busy):
                seconds = time.monotonic() - worker.began
                if worker.pipe not in ready and seconds < timeout:
                    continue
                verdict = worker.answer() if worker.pipe in ready else Verdict(CRASH, f"no result after {timeout:g} s")
                busy.remove(worker)
                if verdict.outcome == CRASH:
                    worker.end()
                else:
                    idle.append(worker)
                yield worker.name, verdict, seconds
    finally:
        for worker in idle + busy:
            worker.end()
