"""Pickles one small layer of each kind, with its inputs and its result: `python stored_modules.py FILE`.

A pickle names each class by its module, so a class that moves would make users' files unreadable.
"""

import inspect
import pickle
import sys
from pathlib import Path

import frit
from frit import nn


def first(result):
    return result[0] if isinstance(result, tuple) else result


def calls():
    x, images, labels = frit.rand(2, 4), frit.randn(1, 2, 4, 4), frit.asarray([1, 0])
    edges, quantized = frit.stack([labels, 1 - labels]), frit.quant.QuantizedLinear.from_linear(nn.Linear(32, 2))
    for name, kind in inspect.getmembers(nn, inspect.isclass):
        parameters = inspect.signature(kind).parameters.values()
        if any(one.default is one.empty and one.kind == one.POSITIONAL_OR_KEYWORD for one in parameters):
            continue
        if name.endswith("Loss"):
            yield kind(), (x, labels if name in ("CrossEntropyLoss", "NLLLoss") else x / 2)
        elif issubclass(kind, nn.Module) and not name.startswith(("Module", "Upsample", "Dropout2d")):
            yield kind(), (x,)
    for layer in [nn.Linear(4, 2), nn.LayerNorm(4), nn.RMSNorm(4), nn.Softmax(1), nn.SwiGLU(4, 2), nn.GRUCell(4, 2)]:
        yield layer, (x,)
    for layer in [nn.LSTM(4, 2), nn.TransformerEncoderLayer(4, 2, 2, activation=frit.tanh), nn.LogSoftmax(1)]:
        yield layer, (x,)
    for layer in [nn.Conv2d(2, 2, 3, padding="same"), nn.ConvTranspose2d(2, 1, 2), nn.BatchNorm2d(2), nn.Dropout2d()]:
        yield layer, (images,)
    for layer in [nn.GroupNorm(1, 2), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Upsample(3)]:
        yield layer, (images,)
    yield from [(nn.Embedding(2, 2), (labels,)), (nn.GCNConv(4, 2), (x, edges)), (nn.SAGEConv(4, 2), (x, edges))]
    yield frit.quant.LoraLinear(quantized, rank=2, alpha=2), (frit.randn(1, 32),)


if __name__ == "__main__":
    stored = [(layer.eval(), inputs, first(layer(*inputs)).detach()) for layer, inputs in calls()]
    Path(sys.argv[1]).write_bytes(pickle.dumps(stored))
