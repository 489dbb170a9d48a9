"""Compares frit's PyTorch device with PyTorch's CPU over `op_db`. It fails for a wrong number or a crash."""

import argparse
import collections
import fnmatch
import functools
import math
import random
import sys
import time
import warnings

BEGAN = time.monotonic()

import torch  # noqa: E402

import frit  # noqa: E402

from . import entries, verdicts, workers  # noqa: E402

DTYPES = ["float32", "float64", "bfloat16", "float16", "complex64", "int64", "int32", "uint8", "bool"]


def parsed_arguments():
    parser = argparse.ArgumentParser(prog="python -m op_db", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="entries, or patterns such as 'linalg.*'; by default all")
    add("--device", default="cpu", help="frit's device")
    add("--dtype", default="float32", choices=DTYPES)
    add("--processes", type=int, default=1)
    add("--samples", type=int, help="at most so many of each entry, drawn by the seed")
    add("--seed", type=int, default=0)
    add("--shard", default="1/1", metavar="K/N", help="run only the K-th of N parts")
    add("--seconds", type=float, default=math.inf, help="end after so long, with the counts so far")
    add("--timeout", type=float, default=600, help="seconds after which an entry counts as a crash")
    add("--extremes", action="store_true", help="add the reference inputs: NaN, infinities, large and odd tensors")
    add("--mistakes", action="store_true", help="run the calls that PyTorch refuses instead")
    add("--verbose", action="store_true", help="print passes and tracebacks too")
    arguments = parser.parse_args()
    arguments.dtype = getattr(torch, arguments.dtype)
    if arguments.processes < 1 or (arguments.samples is not None and arguments.samples < 1):
        parser.error("--processes and --samples must be at least 1")
    return arguments


def names_for(arguments):
    """Shuffled, so that the counts of a part are a fair sample."""
    every = entries.entries(arguments.dtype)
    for pattern in arguments.names:
        if not fnmatch.filter(every, pattern):
            print(f"no entry for {arguments.dtype} is named '{pattern}'", file=sys.stderr)
    names = [name for name in every if any(fnmatch.fnmatchcase(name, p) for p in arguments.names or "*")]
    random.Random(arguments.seed).shuffle(names)
    part, parts = map(int, arguments.shard.split("/"))
    return names[part - 1 :: parts]


def main():
    arguments = parsed_arguments()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    names, counts = names_for(arguments), collections.Counter()
    judge = functools.partial(
        verdicts.verdict_on_mistakes if arguments.mistakes else verdicts.verdict,
        **{name: getattr(arguments, name) for name in ("dtype", "samples", "seed", "extremes", "verbose")},
    )
    limits = arguments.processes, arguments.timeout, BEGAN + arguments.seconds
    for name, (outcome, details), seconds in workers.judged(names, arguments.device, judge, *limits):
        counts[outcome] += 1
        if outcome != verdicts.PASS or arguments.verbose:
            print(f"{outcome:8} {name} ({seconds:.1f} s) {details}", flush=True)
    print(
        f"PyTorch {torch.__version__}, {arguments.dtype} on {frit.Device(arguments.device)}: "
        f"{counts.total()} of {len(names)} entries in {time.monotonic() - BEGAN:.0f} s: "
        + ", ".join(f"{counts[outcome]} {outcome}" for outcome in verdicts.OUTCOMES)
    )
    sys.exit(not names or counts[verdicts.WRONG] + counts[verdicts.CRASH] > 0)


if __name__ == "__main__":
    main()
