"""PyTorch's own table of operations gives the same on frit's device as on PyTorch's CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import op_db
from support import is_software

FOLDER = Path(op_db.__file__).parent


def run(*arguments):
    """In a process of its own, since importing the table changes PyTorch's settings."""
    paths = [str(FOLDER.parent), *filter(None, [os.getenv("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )


def assert_only_known_gaps(device, *arguments):
    done = run("-m", "op_db", "--device", str(device), "--processes", "2", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    known = {tuple(line.split()[:2]) for line in (FOLDER / "known_gaps.txt").read_text().splitlines()}
    gaps = [line for line in done.stdout.splitlines()[:-1] if tuple(line.split()[:2]) not in known]
    assert [line for line in gaps if device.type != "webgpu" or "float64" not in line] == []


def test_a_seeded_sample(device):
    size = ["--samples", "1", "--shard", "1/40"] if is_software(device) else ["--samples", "3"]
    assert_only_known_gaps(device, *size)


@pytest.mark.sweep
def test_every_entry(device):
    # A software GPU would compile kernels for hours.
    assert_only_known_gaps(device, *["--samples", "1"] * is_software(device))


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["int64", "bool", "bfloat16", "complex64"])
def test_other_dtypes_give_no_wrong_number(dtype):
    done = run("-m", "op_db", "--processes", "2", "--dtype", dtype, "--samples", "6")
    wrong = {line.split()[1] for line in done.stdout.splitlines() if line.startswith(("WRONG", "crash"))}
    assert " entries in " in done.stdout, done.stderr
    assert wrong <= ({"matrix_exp"} if dtype == "bfloat16" else set()), done.stdout  # There PyTorch's CPU gives NaN.


SPOILT = """
import sys, torch, frit.torch
from op_db import __main__ as command

library = torch.library.Library("aten", "IMPL", "PrivateUse1")
library.impl("sinh", lambda x: (x.exp() - (-x).exp()) * 0.50005)
library.impl("tanh_backward", lambda gradient, y: gradient * (1.0001 - y * y))
library.impl("cosh.out", lambda x, out: out)
library.impl("exponential_", lambda x, rate=1, generator=None: x.uniform_(0, 0.5 / rate))
library.impl("sin", lambda x: __import__("os")._exit(3))
sys.argv[1:] = ["sinh", "tanh", "cosh", "exponential", "sin", "asin"]
command.main()
"""


@pytest.mark.sweep
def test_the_comparison_notices_faults():
    done = run("-c", SPOILT)
    found = {line.split()[1]: line.split()[0] for line in done.stdout.splitlines()[:-1]}
    assert found == dict.fromkeys(["sinh", "tanh", "cosh", "exponential"], "WRONG") | {"sin": "crash"}, done.stderr
    assert done.returncode == 1
