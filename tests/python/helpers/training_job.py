"""A small job that uses all of the trainer's state. As a program it runs to its end, from wherever it was killed."""

import sys
from pathlib import Path

import frit
from frit import nn
from frit.optim import lr_scheduler


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 3))
        self.register_buffer("centre", frit.zeros(6))

    def forward(self, x):
        if self.training:
            self.centre = self.centre * 0.9 + x.mean(0) * 0.1
        return self.layers(x - self.centre + frit.rand(6) * 0.01)


def classify(net, batch):
    logits = net(batch[0])
    return nn.functional.cross_entropy(logits, batch[1]), {"accuracy": logits.argmax(1) == batch[1]}


def loaders():
    inputs = frit.randn(58, 6)
    labels = inputs[:, :3].argmax(1)
    parts = [frit.data.TensorDataset(inputs[rows], labels[rows]) for rows in (slice(46), slice(46, None))]
    return [frit.data.DataLoader(part, 4, shuffle=True) for part in parts]


def job(folder, seed=0, loss=classify, optimizer_type=frit.optim.AdamW, **options):
    """The model, its trainer and the loaders. The data is always the same; all else follows `seed`."""
    frit.set_deterministic(True)
    frit.manual_seed(0)
    training, validation = loaders()
    frit.manual_seed(seed)
    training, validation = (frit.data.DataLoader(loader.dataset, 4, shuffle=True) for loader in (training, validation))
    net = Net()
    optimizer = optimizer_type(net.parameters(), lr=0.05)
    warm_up = lr_scheduler.LinearLR(optimizer, 0.1, total_iters=4)
    settings = dict(
        epochs=3,
        accumulate=5,
        autocast=frit.float16,
        max_grad_norm=1.0,
        step_scheduler=lr_scheduler.SequentialLR(optimizer, [warm_up, lr_scheduler.StepLR(optimizer, 2, 0.99)], [4]),
        epoch_scheduler=lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.9, patience=0, threshold=0.1),
        best_weights=folder / "best.safetensors",
        checkpoint=folder / "checkpoint.safetensors",
        log_every=4,
    )
    return net, frit.Trainer(net, optimizer, loss, **settings | options), (training, validation)


def main(folder, device, epochs):
    frit.set_default_device(device)
    is_new = not (folder / "checkpoint.safetensors").exists()

    def announce(report):
        print(report.step, flush=True)

    # A run that goes on must owe nothing to its seed.
    _, trainer, data = job(folder, 0 if is_new else 99, epochs=epochs, checkpoint_every=1, on_log=announce)
    trainer.fit(*data)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
