"""Runs each call in a forked process, so that a crash or a hang costs one result, and imports are paid once."""

import itertools
import multiprocessing
import multiprocessing.connection
import time
import traceback

from .specimen import last_line


def answer(function, name, pipe, verbose):
    try:
        pipe.send(function(name))
    except Exception as error:
        if verbose:
            traceback.print_exc()
        pipe.send(("error", last_line(error)))


def isolated(function, names, processes, seconds, verbose=False):
    """Yields each name with its result, in the order of `names`. It looks ahead only to keep the processes busy."""
    context, waiting = multiprocessing.get_context("fork"), enumerate(names)
    running, finished, turn = {}, {}, 0
    try:
        while True:
            for place, name in itertools.islice(waiting, processes - len(running)):
                reader, writer = context.Pipe(duplex=False)
                process = context.Process(target=answer, args=(function, name, writer, verbose))
                process.start()
                writer.close()
                running[reader] = place, name, process, time.monotonic() + seconds
            if not running:
                return
            ready = multiprocessing.connection.wait(running, timeout=1)
            for reader, (place, name, process, deadline) in list(running.items()):
                if reader in ready or time.monotonic() > deadline:
                    try:
                        result = reader.recv() if reader in ready else ("error", f"no result after {seconds:g} s")
                    except EOFError:
                        process.join()
                        result = "error", f"the process ended with status {process.exitcode}"
                    process.kill()
                    process.join()
                    del running[reader]
                    finished[place] = name, result
            while turn in finished:
                yield finished.pop(turn)
                turn += 1
    finally:
        for _, _, process, _ in running.values():
            process.kill()
            process.join()
