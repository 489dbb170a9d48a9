"""Writes one small file of each of frit's formats: `mpirun -n 2 python stored_files.py FOLDER`.

Those in tests/stored stay as they are for good. A new version of a format gets a new file beside them.
"""

import sys
from pathlib import Path

import frit
from frit import distributed as dist
from frit import nn


def ramp(*shape):
    return frit.arange(float(shape[0] * shape[1])).reshape(shape) / 16 - 1


def make_trainer(epochs, checkpoint="", spread=lambda net: net):
    """A run that depends on no random number."""
    net = nn.Linear(4, 3)
    net.load_state_dict({"weight": ramp(3, 4), "bias": frit.zeros(3)})
    optimizer = frit.optim.AdamW(spread(net).parameters(), lr=0.1)
    return net, frit.Trainer(
        net,
        optimizer,
        lambda net, batch: nn.functional.cross_entropy(net(batch[0]), batch[1]),
        epochs=epochs,
        epoch_scheduler=frit.optim.lr_scheduler.StepLR(optimizer, 1, 0.5),
        checkpoint=checkpoint or None,
    )


def loader():
    return frit.data.DataLoader(frit.data.TensorDataset(ramp(8, 4), frit.arange(8) % 3), batch_size=4)


def write(folder):
    make_trainer(2, folder / "pieces-1.safetensors", dist.fully_shard)[1].fit(dist.sharded(loader()))
    if dist.world().rank != 0:
        return
    make_trainer(2, folder / "checkpoint-1.safetensors")[1].fit(loader())
    matrices = {f"int{bits}": frit.quant.quantize(ramp(2, 64), bits, 32) for bits in (4, 8)}
    frit.quant.save_weights(matrices | {"plain": ramp(2, 2)}, folder / "quantized-1.safetensors")
    with frit.data.RecordWriter(folder / "records-1.rrec") as writer:
        writer.append(ramp(2, 3), 7)
        writer.append(frit.asarray([1, 255], dtype=frit.uint8), ramp(1, 2).to(frit.float16))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
