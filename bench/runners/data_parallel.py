"""`gpt-small` on ranks of one core each, with a batch for each rank: frit, and PyTorch's DDP on Gloo."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from workloads import models

CONFIG = models.GPTS["gpt-small"]
WARM_UP, STEPS = 3, 7


def launch(ranks: int, *command: object) -> Any:
    """What the first rank prints in JSON. The ranks use only shared memory and loopback."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    environment |= dict.fromkeys(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"], "1")
    launcher = ["mpirun", "-n", ranks, "--bind-to", "core", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    words = [str(part) for part in (*launcher, sys.executable, *command)]
    return json.loads(subprocess.check_output(words, env=environment, stdin=subprocess.DEVNULL))


def step_times(shared_file: Path, with_peer: bool) -> dict[str, list[float]]:
    """The sides take turns."""
    sides = {"frit": (2, "frit"), "one_rank": (1, "frit")} | ({"pytorch": (2, "pytorch")} if with_peer else {})
    seconds: dict[str, list[float]] = {label: [] for label in sides}
    for _ in range(3):
        losses = {}
        for label, (ranks, library) in sides.items():
            losses[label], times = launch(ranks, __file__, library, shared_file)
            seconds[label] += times
        if with_peer and not abs(losses["frit"] - losses["pytorch"]) < 1e-3:
            sys.exit(f"data-parallel: frit's loss is {losses['frit']}, and PyTorch's {losses['pytorch']}")
    return seconds


def with_frit(rank: int, shared_file: str) -> tuple[Any, Any, Any]:
    import frit

    frit.set_default_device("cpu")
    frit.manual_seed(0)
    net = frit.distributed.data_parallel(models.gpt(frit, CONFIG))
    tokens = frit.randint(0, CONFIG.vocabulary, (2, 4, CONFIG.batch, CONFIG.context + 1))
    if rank == 0:
        frit.save(net.state_dict() | {"tokens": tokens}, shared_file)
    return frit, net, tokens[rank]


def with_pytorch(rank: int, shared_file: str) -> tuple[Any, Any, Any]:
    import torch
    from safetensors.torch import load_file

    torch.distributed.init_process_group("gloo", f"file://{shared_file}.{os.getppid()}", rank=rank, world_size=2)
    state = load_file(shared_file)
    tokens = state.pop("tokens")
    net = models.gpt(torch, CONFIG)
    net.load_state_dict(state)
    return torch, torch.nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True), tokens[rank]


def main(side: str, shared_file: str) -> None:
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    library, net, tokens = (with_frit if side == "frit" else with_pytorch)(rank, shared_file)
    optimizer = library.optim.AdamW(net.parameters(), **({} if side == "frit" else {"fused": True}))
    step = models.stepper(
        models.loss_function(library.nn, net), optimizer, tokens[..., :-1], tokens[..., 1:].flatten(1)
    )
    seconds = []
    for i in range(WARM_UP + STEPS):
        start = time.perf_counter()
        loss = float(step(i))
        seconds.append(time.perf_counter() - start)
    if side != "frit":
        library.distributed.destroy_process_group()
    if rank == 0:
        print(json.dumps([loss, seconds[WARM_UP:]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
