"""The `cnn` step from Python, with the arguments and output of frit_bench."""

import sys

import cnn
import frit
from timing import serve_blocks


def main(device: str, _name: str, exchange: str) -> None:
    frit.set_default_device(device)
    net = cnn.network(frit.nn)
    images, labels = frit.randn(4, 128, 1, 28, 28), frit.randint(0, 10, (4, 128))
    saved = net.state_dict() | {"images": images, "labels": labels}
    step = cnn.stepper(frit.nn, net, frit.optim.AdamW(net.parameters()), images, labels)
    frit.save(saved | {"result": frit.stack([step(i % 2) for i in range(4)])}, exchange)
    serve_blocks(step, frit.synchronize)


if __name__ == "__main__":
    main(*sys.argv[1:])
