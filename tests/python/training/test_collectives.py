"""Collectives and their failures, under mpirun."""

import time

import pytest

import ranks_collectives as programs
from ranks_support import job, launch, passes
from support import sampled


@pytest.mark.parametrize("ranks", [None, 1, 4])
def test_values_on_the_cpu(ranks):
    passes(ranks, programs.values)


def test_values(device):
    passes(3, programs.values, device=device)


@pytest.mark.parametrize("program", [programs.dtypes, programs.gradients], ids=lambda program: program.__name__)
def test_one_launched_rank(device, request, program):
    """On CUDA this is NCCL."""
    is_slow = request.node.callspec.params["device"] in request.config.sampled_devices
    passes(1, programs.are_nodes_of_one_plan if is_slow else program, device=device)
    if device.type == "cuda":
        passes(1, programs.values, device=device)


@pytest.mark.parametrize(
    "name",
    sampled(["dtypes", "gradients", "order", "messages", "are_nodes_of_one_plan"], {2, 3, 4}, software_only=True),
)
def test_three_ranks(device, name):
    passes(3, getattr(programs, name), device=device)


def test_groups_and_bad_arguments():
    passes(8, programs.groups)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("shape", "all_reduce (sum) of float32 [1, 3]"),
        ("dtype", "all_reduce (sum) of float16 [3]"),
        ("operator", "all_reduce (max) of float32 [3]"),
        ("collective", "broadcast of float32 [3] from rank 0"),
        ("sends another shape", "it expects float32 [3] in a message with tag 0, and rank 1 has sent float32 [4]"),
        ("throws", "a fault of its own"),
        ("leaves", "the end of its program"),
        ("dies", "signal 9"),
        ("hangs", "rank 0 ends the job: it has waited 2 s for the other ranks at all_reduce (sum) of float32 [3]"),
        ("never sends", "it has waited 2 s for a message with tag 0 from rank 1"),
    ],
)
def test_a_fault_ends_the_job_with_a_message(how, message):
    start = time.monotonic()
    done = launch(2, *job(programs.goes_wrong, how))
    assert done.returncode != 0 and message in done.stderr and "finished" not in done.stdout, done.stderr
    assert time.monotonic() - start < 150  # No rank has sat out its 200 seconds.


@pytest.mark.parametrize(
    ("ranks", "environment", "message"),
    [
        (1, {"FRIT_DISTRIBUTED_TIMEOUT": "soon"}, "FRIT_DISTRIBUTED_TIMEOUT is 'soon'"),
        (None, {"SLURM_STEP_NUM_TASKS": "4"}, "--mpi=pmix"),
    ],
)
def test_a_bad_launch_is_explained(ranks, environment, message):
    done = launch(ranks, "train_cnn", environment=environment)
    assert done.returncode != 0 and message in done.stderr
