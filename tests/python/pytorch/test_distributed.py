"""`torch.distributed` and `DistributedDataParallel` over frit's collectives."""

import pytest

import ranks_pytorch
from ranks_support import passes
from support import is_software, run_python


def test_two_ranks_follow_one_process():
    passes(2, ranks_pytorch.everything)


@pytest.mark.sweep
def test_the_back_end_by_its_name_on_each_device(device):
    passes(2 if is_software(device) else 3, ranks_pytorch.everything, "frit", device=device)


@pytest.mark.sweep
def test_one_process_needs_no_launcher():
    passes(None, ranks_pytorch.everything, "frit")


@pytest.mark.sweep
def test_mpi_loads_only_on_use_and_other_launchers_are_refused():
    done = run_python("""
        import sys, frit.torch, torch.distributed as dist
        assert "frit._distributed" not in sys.modules
        dist.init_process_group("frit", store=dist.HashStore(), rank=1, world_size=2)
    """)
    assert "needs `mpirun -n 2 python ...` in place of torchrun" in done.stderr
