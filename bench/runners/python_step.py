"""A training step from Python, with the arguments and output of frit_bench."""

import sys

import frit
from timing import serve_blocks
from workloads import further_models, models


def main(device: str, name: str, shared_file: str) -> None:
    frit.set_default_device(device)
    config = (models.GPTS | models.RESNETS).get(name.removesuffix("-python"))
    frit.set_tf32(convolution=name == "cnn-python")
    if workload := further_models.WORKLOADS.get(name):
        net, (inputs, targets) = workload.model(frit), workload.batches(frit, device == "cpu")
    elif config is None:
        net = models.cnn(frit.nn)
        inputs, targets = frit.randn(4, 128, 1, 28, 28), frit.randint(0, 10, (4, 128))
    elif isinstance(config, models.ResNet):
        net, batch = frit.models.resnet(config.depth), config.batch(device)
        inputs, targets = frit.randn(4, batch, 3, 224, 224), frit.randint(0, 1000, (4, batch))
    else:
        net = models.gpt(frit, config)
        inputs = frit.randint(0, config.vocabulary, (4, config.batch, config.context))
        targets = frit.randint(0, config.vocabulary, (4, config.batch * config.context))
    saved = net.state_dict() | {"inputs": inputs, "targets": targets}
    dtype = frit.bfloat16 if (work := config or workload) and work.mixed else None
    loss = models.loss_function(frit.nn, net, lambda: frit.autocast(dtype))
    inputs, targets = further_models.in_turn(name, inputs), further_models.in_turn(name, targets)
    step = models.stepper(loss, frit.optim.AdamW(net.parameters()), inputs, targets)
    frit.save(saved | {"result": frit.stack([step(i % 2) for i in range(4)])}, shared_file)
    serve_blocks(step, frit.synchronize, **further_models.timing_of(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
