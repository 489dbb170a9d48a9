"""Counts what a step of GPT-2 sends on two ranks, and models from that the step on 8 to 512 GPUs."""

import argparse
import json

import frit
from runners.data_parallel import launch
from workloads import models

KINDS = {"data_parallel": 2, "fully_shard": 1}  # How often each of their calls goes round the ring.


def count(kind: str) -> None:
    """The traffic does not depend on the batch, so one token will do."""
    frit.set_default_device("cpu")
    net = getattr(frit.distributed, kind)(models.gpt(frit, models.GPTS["gpt2"]))
    before = frit.distributed.traffic()
    net(frit.zeros((1, 2), dtype=frit.int64)).sum().backward()
    frit.distributed.barrier()
    after = frit.distributed.traffic()
    if frit.distributed.world().rank == 0:
        print(json.dumps([after.calls - before.calls - 1, after.bytes_sent - before.bytes_sent]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step_ms", type=float, help="the measured step on one GPU")
    parser.add_argument("--bandwidths", type=float, nargs="+", default=[300, 25], help="of the ring, in GB/s")
    parser.add_argument("--hop-us", type=float, default=2, help="the latency from one rank to the next")
    parser.add_argument("--count", choices=KINDS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.count:
        count(given.count)
        return
    for kind, rounds in KINDS.items():
        calls, sent = launch(2, __file__, 0, "--count", kind)
        print(f"{kind}: {calls} collectives, and {sent / 1e6:.0f} MB from each of two ranks")
        for bandwidth in given.bandwidths:
            cells = []
            for n in (8, 64, 512):
                exchange_ms = 2 * sent * (n - 1) / n / bandwidth / 1e6 + calls * rounds * (n - 1) * given.hop_us / 1e3
                cells.append(f"{n} GPUs {max(given.step_ms, exchange_ms):.0f} to {given.step_ms + exchange_ms:.0f} ms")
            print(f"  {bandwidth:g} GB/s: {', '.join(cells)}")


if __name__ == "__main__":
    main()
