"""Trains tiny architectures on frit's PyTorch device, and compares three steps with PyTorch's CPU."""

import argparse
import collections
import contextlib
import functools
import importlib
import json
import os
import sys
import warnings
from pathlib import Path

os.environ["HF_HUB_OFFLINE"] = "1"  # A few default configurations name a backbone on the hub.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Otherwise asking for CUDA makes it unusable after a fork.
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")

import torch

from . import draw, verdicts
from .isolation import isolated


def parsed_arguments():
    parser = argparse.ArgumentParser(prog="python -m architectures", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="transformers/TYPE, timm/MODEL or a library; by default all drawn")
    add("--device", default="cpu", help=f"frit's device, or '{verdicts.STAND_IN}' to try the comparison without frit")
    add("--processes", type=int, default=1)
    add("--timeout", type=float, default=180, help="seconds for each architecture")
    add("--verbose", action="store_true", help="print tracebacks")
    add("--draw", type=int, metavar="SEED", help="make a new draw, of the libraries named, and write it to --file")
    add("--file", type=Path, default=draw.STORED, help="where the draw is")
    arguments = parser.parse_args()
    if arguments.processes < 1:
        parser.error("--processes must be at least 1")
    for name in arguments.names:
        if name.split("/")[0] not in draw.COUNTS or (arguments.draw is not None and "/" in name):
            parser.error(f"'{name}' is not one of {', '.join(draw.COUNTS)} or, without --draw, a model of theirs")
    return arguments


def import_shared_modules(names):
    for name in names:
        verdicts.library_of(name)
    importlib.import_module("torch._dynamo")  # An optimizer's first step would, in each process.
    if any(name.startswith("transformers") for name in names):
        importlib.import_module("transformers.modeling_utils")


def make_draw(libraries, seed, file, run):
    for library in libraries:
        families = [f"{library}/{family}" for family in verdicts.library_of(library).families()]
        with contextlib.closing(run(verdicts.eligibility, draw.shuffled(families, seed))) as eligibilities:
            result = draw.draw(eligibilities, draw.COUNTS[library])
        facts = {"version": sys.modules[library].__version__, "seed": seed, "families": len(families)}
        others = json.loads(file.read_bytes()) if file.exists() else {}
        file.write_text(json.dumps(others | {library: facts | result}, indent=2) + "\n")


def sweep(names, device, run):
    counts = collections.defaultdict(collections.Counter)
    for name, (outcome, details) in run(functools.partial(verdicts.verdict, device=device), names):
        print(f"{name:47} {outcome:11} {details}", flush=True)
        counts[name.split("/")[0]][outcome] += 1
    for library, outcomes in counts.items():
        print(f"{library}: of {outcomes.total()}, " + ", ".join(f"{n} {kind}" for kind, n in outcomes.most_common()))
    return all(outcomes.keys() == {"pass"} for outcomes in counts.values())


def main():
    arguments = parsed_arguments()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    asked = arguments.names or list(draw.COUNTS)
    import_shared_modules(asked)
    run = functools.partial(
        isolated, processes=arguments.processes, seconds=arguments.timeout, verbose=arguments.verbose
    )
    if arguments.draw is not None:
        return make_draw(asked, arguments.draw, arguments.file, run)
    names = []
    for name in asked:
        names += [name] if "/" in name else [n for n in draw.stored_names(arguments.file) if n.startswith(f"{name}/")]
    sys.exit(0 if sweep(names, arguments.device, run) else 1)


if __name__ == "__main__":
    main()
