"""Starts programs on several ranks of this machine, and what those programs share. It loads no PyTorch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import frit

HERE = Path(__file__).parent
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "FRIT_DISTRIBUTED_TIMEOUT": os.environ.get("FRIT_DISTRIBUTED_TIMEOUT", "300"),
}
UNBOUND = ["--oversubscribe", "--bind-to", "none"]


def launch(ranks, *command, environment=None, **options):
    """With None for `ranks` there is no launcher."""
    launcher = (
        [] if ranks is None else ["mpirun", "-n", ranks, *UNBOUND, "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    )
    return subprocess.run(
        [str(part) for part in (*launcher, *command)],
        env=ENVIRONMENT | (environment or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
        **options,
    )


def job(function, *arguments, device="cpu"):
    """The command that calls a function of a `ranks_*` module."""
    return [sys.executable, __file__, function.__module__, function.__name__, str(device), *map(str, arguments)]


def passes(ranks, function, *arguments, device="cpu"):
    done = launch(ranks, *job(function, *arguments, device=device))
    assert done.returncode == 0 and done.stdout.count("finished") == (ranks or 1), done.stdout + done.stderr
    assert "leaked" not in done.stderr, done.stderr
    return done.stdout


def host(x):
    return (x.float() if x.dtype in (frit.bfloat16, frit.float8_e4m3fn) else x).numpy()


def close(ours, expected, tolerance=2e-5):
    ours, expected = (host(x) if isinstance(x, frit.Tensor) else np.asarray(x) for x in (ours, expected))
    assert ours.shape == expected.shape, (ours.shape, expected.shape)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(initial=0), 1))


def refused(kind, message, call, *arguments, **options):
    try:
        call(*arguments, **options)
    except kind as error:
        assert message in str(error), error
    else:
        raise AssertionError(f"no error: {message}")


if __name__ == "__main__":
    module, name, device, *arguments = sys.argv[1:]
    frit.set_default_device(device)
    frit.manual_seed(0)
    getattr(__import__(module), name)(*arguments)
    print("finished", flush=True)
