"""Export: whole models in ONNX Runtime against PyTorch, the options, the files, and what is refused."""

import os
import threading
from typing import NamedTuple

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import frit
from frit import nn
from frit.nn import functional as F
from onnx_export_support import operators, ports, run
from support import assert_close, assert_equal, counting, to_frit
from workloads import models


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def twins(make):
    """The same model in frit, and in PyTorch in float64. Batch norms have seen something."""
    theirs, ours = make(torch), make(frit)
    for name, value in theirs.state_dict().items():
        if name.endswith(("running_mean", "running_var")):
            value.uniform_(0.5, 1.5)
    ours.load_state_dict({name: to_frit(value) for name, value in theirs.state_dict().items()})
    return ours, theirs.double().eval()


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple | list) else [value]


def check(make, draw, path, batches=(1, 4), **options):
    ours, theirs = twins(make)
    frit.onnx.export(ours, [to_frit(x) for x in draw(1)], path, **options)
    for batch in batches:
        inputs = draw(batch)
        with torch.no_grad():
            expected = leaves(theirs(*(x.double() if x.is_floating_point() else x for x in inputs)))
        own = leaves(ours.eval()(*map(to_frit, inputs)))
        for result, wanted, ours_too in zip(run(path, *(x.numpy() for x in inputs)), expected, own, strict=True):
            assert_close(frit.asarray(result), wanted, least_scale=float(wanted.abs().max()))
            assert_close(ours_too, result, least_scale=float(wanted.abs().max()))


def normal(*shape):
    return lambda batch: [torch.randn(batch, *shape)]


def test_cnn_in_onnxruntime(path):
    check(lambda library: models.cnn(library.nn), normal(1, 28, 28), path)
    assert operators(path) == {"Conv", "Relu", "MaxPool", "Reshape", "Gemm"}
    assert ports(path) == {"input": ["batch", 1, 28, 28], "output": ["batch", 10]}
    model = onnx.load(path)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 17)]
    assert {tensor.name for tensor in model.graph.initializer} >= models.cnn(nn).state_dict().keys()


def test_resnet18_in_onnxruntime(path):
    def make(library):
        return models.resnet(torch.nn, 18) if library is torch else frit.models.resnet(18)

    check(make, normal(3, 64, 64), path)
    layers = {"Conv", "BatchNormalization", "Relu", "Add", "MaxPool", "Gemm"}
    assert layers <= operators(path) <= layers | {"GlobalAveragePool", "ReduceMean", "Reshape"}


def test_gpt_small_in_onnxruntime(path):
    config = models.GPTS["gpt-small"]
    check(lambda library: models.gpt(library, config), lambda batch: [torch.randint(256, (batch, 128))], path)
    assert {"Gather", "LayerNormalization", "Gemm", "MatMul", "Softmax"} <= operators(path)
    assert not {"Exp", "Sqrt", "ReduceMean"} & operators(path)
    assert ports(path)["output"] == ["128*batch", 256]
    # The tied embedding is stored once.
    assert path.stat().st_size < 4 * sum(p.size for p in models.gpt(frit, config).parameters()) + 100_000


LAYERS = {
    "conv1d": (lambda nn: nn.Conv1d(4, 6, 3, 2, 2, 2, 2), (4, 9), "Conv"),
    "conv2d same": (lambda nn: nn.Conv2d(3, 2, (2, 3), padding="same", bias=False), (3, 5, 6), "Conv"),
    "conv2d reflect": (lambda nn: nn.Conv2d(3, 2, 3, padding=1, padding_mode="reflect"), (3, 5, 6), "Pad"),
    "conv2d circular": (lambda nn: nn.Conv2d(3, 2, 3, padding=1, padding_mode="circular"), (3, 5, 6), "Conv"),
    "conv3d": (lambda nn: nn.Conv3d(2, 3, 3, (1, 2, 1), 1), (2, 4, 5, 3), "Conv"),
    "transposed": (lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2), (4, 3, 5), "ConvTranspose"),
    "max pool": (lambda nn: nn.MaxPool2d(3, 2, 1, ceil_mode=True), (2, 8, 7), "MaxPool"),
    "dilated max pool": (lambda nn: nn.MaxPool1d(2, 3, 1, 3, ceil_mode=True), (2, 9), "MaxPool"),
    "max pool positions": (lambda nn: nn.MaxPool2d(2, return_indices=True), (3, 4, 6), "MaxPool"),
    "average pool": (lambda nn: nn.AvgPool2d(3, 2, 1, count_include_pad=False), (2, 8, 7), "AveragePool"),
    "average pool ceil": (lambda nn: nn.AvgPool2d(3, 2, 1, ceil_mode=True), (2, 8, 6), "AveragePool"),
    "global pool": (lambda nn: nn.AdaptiveAvgPool2d(1), (2, 8, 7), "GlobalAveragePool"),
    "uneven pool": (lambda nn: nn.AdaptiveAvgPool2d((3, 2)), (2, 8, 7), "Gather"),
    "batch norm": (lambda nn: nn.BatchNorm1d(3, affine=False), (3,), "BatchNormalization"),
    "group norm": (lambda nn: nn.GroupNorm(2, 6), (6, 3, 4), "InstanceNormalization"),
    "instance norm": (lambda nn: nn.InstanceNorm2d(3, affine=True), (3, 4, 5), "InstanceNormalization"),
    "layer norm": (lambda nn: nn.LayerNorm((3, 4), elementwise_affine=False), (2, 3, 4), "LayerNormalization"),
    "rms norm": (lambda nn: nn.RMSNorm(8, 1e-6), (3, 8), "ReduceMean"),
    "nearest": (lambda nn: nn.Upsample(scale_factor=2), (2, 3, 4), "Resize"),
    "bilinear": (lambda nn: nn.Upsample(size=(7, 3), mode="bilinear"), (2, 3, 4), "Resize"),
    "odd factor": (lambda nn: nn.Upsample(scale_factor=1.7, mode="bilinear"), (2, 3, 4), "Gather"),
    "dropout": (lambda nn: nn.Sequential(nn.Dropout(), nn.Hardswish()), (5,), "HardSwish"),
    "lstm": (lambda nn: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True), (5, 3), "LSTM"),
    "projected lstm": (lambda nn: nn.LSTM(3, 4, batch_first=True, bidirectional=True, proj_size=2), (5, 3), "Gemm"),
    "gru": (lambda nn: nn.GRU(3, 4, 2, batch_first=True, bidirectional=True), (5, 3), "GRU"),
    "gru cell": (lambda nn: nn.GRUCell(3, 4, bias=False), (3,), "GRU"),
    "encoder": (lambda nn: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), (5, 8), "Softmax"),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_in_onnxruntime(name, path):
    make, shape, operator = LAYERS[name]
    check(lambda library: make(library.nn), normal(*shape), path)
    assert operator in operators(path)


@pytest.mark.parametrize("opset", range(14, 24))
def test_each_opset_in_onnxruntime(opset, path):
    def make(library):
        nn = library.nn
        return nn.Sequential(nn.LayerNorm(6), nn.GELU(), nn.Linear(6, 4), nn.RMSNorm(4, 1e-6), nn.GELU("tanh"))

    check(make, normal(3, 6), path, opset_version=opset)
    for operator, since in {"LayerNormalization": 17, "Gelu": 20, "RMSNormalization": 23}.items():
        assert (operator in operators(path)) == (opset >= since)


def test_several_inputs_with_their_own_batch_axes_in_onnxruntime(path):
    def make(library):
        class Attend(library.nn.Module):
            def __init__(self):
                super().__init__()
                self.attention = library.nn.MultiheadAttention(8, 2)

            def forward(self, x, padding, mask):
                return self.attention(x, x, x, key_padding_mask=padding, attn_mask=mask)

        return Attend()

    def draw(batch):
        return [
            torch.randn(5, batch, 8),
            torch.arange(5) > torch.randint(1, 5, (batch, 1)),
            torch.ones(5, 5).triu(2) > 0,
        ]

    names = {"input_names": ["x", "padding", "mask"], "output_names": ["y", "weights"]}
    check(make, draw, path, batch_axes=[1, 0, None], **names)
    inputs = {"x": [5, "batch", 8], "padding": ["batch", 5], "mask": [5, 5]}
    assert ports(path) == inputs | {"y": [5, "batch", 8], "weights": ["batch", 5, 5]}


def test_a_query_that_sees_no_key_gets_zeros_in_onnxruntime(path):
    x, mask = torch.randn(2, 2, 3, 4), torch.tensor([[True, False, True], [False] * 3, [True] * 3])
    frit.onnx.export(lambda x, m: F.scaled_dot_product_attention(x, x, x, m), (to_frit(x), to_frit(mask)), path)
    expected = torch.nn.functional.scaled_dot_product_attention(*[x.double()] * 3, mask)
    assert_close(frit.asarray(run(path, x.numpy(), mask.numpy())[0]), expected)


def test_sizes_that_follow_the_batch_in_onnxruntime(path):
    def function(library, x):
        batch = x.shape[0]
        doubled = library.concat([x, library.zeros((batch + 1, 3))])
        square = x.reshape(3, batch)  # At a batch of 3, this changes nothing.
        return doubled[batch - 1 :], x.sum(0) / batch, library.arange(batch) * 2, square, x[-1], x[:2000], x @ x.T

    frit.onnx.export(lambda x: function(frit, x), frit.randn(3, 3), path)
    assert ports(path)["output_0"] == ["batch+2", 3]
    for batch in [1, 3, 50]:
        x = torch.randn(batch, 3)
        for result, wanted in zip(run(path, x.numpy()), function(torch, x.double()), strict=True):
            assert_close(frit.asarray(result), wanted)


def test_a_model_on_any_device_is_written_without_running(device, mode, path):
    ours, theirs = twins(lambda library: library.nn.Sequential(library.nn.Linear(4, 3), library.nn.Softmax(1)))
    example, x = frit.zeros((2, 4)), torch.randn(5, 4)
    frit.eval(example, *ours.parameters())
    with counting() as grown:
        frit.onnx.export(ours, example, path)
    assert grown.kernels_launched == 0
    onnx.checker.check_model(path, full_check=True)
    (result,) = ReferenceEvaluator(str(path)).run(None, {"input": x.numpy()})
    assert_close(frit.asarray(result), theirs(x.double()).detach())


@pytest.mark.parametrize(("dtype", "stored"), [("float16", "FLOAT16"), ("bfloat16", "BFLOAT16")])
def test_narrow_weights_stay_narrow_in_onnxruntime(dtype, stored, path):
    ours, theirs = twins(lambda library: models.cnn(library.nn))
    ours.to(frit.DType[dtype])
    theirs.to(getattr(torch, dtype)).double()
    whole = nn.Sequential(ours)
    whole.forward = lambda x: ours(x.to(frit.DType[dtype])).float()
    x = torch.randn(3, 1, 28, 28)
    frit.onnx.export(whole, to_frit(x), path)
    weights = [tensor for tensor in onnx.load(path).graph.initializer if tensor.name.endswith(("weight", "bias"))]
    assert [onnx.TensorProto.DataType.Name(tensor.data_type) for tensor in weights] == [stored] * 8
    assert path.stat().st_size < 2 * sum(p.size for p in ours.parameters()) + 5000
    assert_close(frit.asarray(run(path, x.numpy())[0]), theirs(x.double()).detach(), dtype)


@pytest.mark.parametrize("bits", [8, 4])
def test_quantized_weights_are_dequantized_in_onnxruntime(bits, path):
    layer = frit.quant.QuantizedLinear.from_linear(nn.Linear(40, 20), bits=bits)
    frit.onnx.export(lambda i: layer(frit.quant.embedding(i, layer.weight)), frit.zeros((1, 3), dtype=frit.int64), path)
    assert operators(path) == {"Gather", "Reshape", "Gemm"}
    (stored,) = (onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer if len(t.dims) == 2)
    assert_equal(frit.quant.dequantize(layer.weight), stored)
    tokens = np.array([[0, 19, 4], [7, 7, 1]])
    assert_close(frit.asarray(run(path, tokens)[0]), stored[tokens].astype(float) @ stored.T + layer.bias.numpy())


def test_dicts_name_the_ports_and_other_arguments_are_fixed(path):
    class Pair(NamedTuple):
        first: frit.Tensor
        second: frit.Tensor

    def function(pair, scale, unused):
        total = (pair.first + pair.second) * scale
        return {"total": total, "again": total, "given": pair.first, "table": frit.ones(2), "nothing": None}

    x = frit.ones((1, 2))
    frit.onnx.export(function, {"pair": Pair(x, x), "scale": 3, "unused": frit.ones(())}, path)
    assert list(ports(path)) == ["pair.0", "pair.1", "unused", "total", "again", "given", "table"]
    onnx.checker.check_model(path, full_check=True)
    a, b = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6], [7, 8]])
    results = ReferenceEvaluator(str(path)).run(None, {"pair.0": a, "pair.1": b, "unused": np.float32(0)})
    for result, wanted in zip(results, [3 * (a + b), 3 * (a + b), a, np.ones(2)], strict=True):
        assert_equal(result, wanted)


def test_the_module_is_left_as_it_was(path):
    net = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout())
    net[0].eval()
    frit.onnx.export(net, frit.randn(2, 3), path)
    assert [module.training for module in net.modules()] == [True, False, True, True]
    assert net[1].num_batches_tracked.item() == 0


def test_a_table_that_is_built_at_the_first_call_is_a_constant(path):
    tables = []

    def function(x):
        if not tables:
            tables.append(frit.arange(3.0).exp())
        return x * tables[0] * tables[0][0].item()

    frit.onnx.export(function, frit.ones((2, 3)), path)
    assert_close(tables[0], np.exp([0, 1, 2]))
    assert_close(
        frit.asarray(ReferenceEvaluator(str(path)).run(None, {"input": np.ones((1, 3), "f")})[0][0]), np.exp([0, 1, 2])
    )


def test_external_data_in_onnxruntime(path):
    for _ in range(2):  # The second replaces both files.
        check(lambda library: models.cnn(library.nn), normal(1, 28, 28), path, external_data_threshold=100_000)
        assert sorted(os.listdir(path.parent)) == ["model.onnx", "model.onnx.data"]
        assert path.stat().st_size < 5000
    for tensor in onnx.load(path, load_external_data=False).graph.initializer:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        assert not entries or (entries["location"], int(entries["offset"]) % 4096) == ("model.onnx.data", 0)


def test_a_path_that_cannot_be_written_leaves_nothing(path):
    path.mkdir()
    for threshold in [0, 2**31 - 1]:
        with pytest.raises(frit.FileError, match=r"model\.onnx.*not a regular file"):
            frit.onnx.export(nn.Linear(30, 30), frit.ones((1, 30)), path, external_data_threshold=threshold)
    with pytest.raises(frit.FileError, match="No such file"):
        frit.onnx.export(nn.ReLU(), frit.ones(1), path / "missing" / "model.onnx")
    assert os.listdir(path.parent) == ["model.onnx"]


def in_another_thread(x):
    results = []
    thread = threading.Thread(target=lambda: results.append(x + 1))
    thread.start()
    thread.join()
    return results[0]


def with_state(x, total=nn.Buffer(frit.zeros(()))):  # noqa: B008
    total += x.sum()
    return x


REFUSALS = {
    "branch": (lambda x: x if x.sum() > 0 else -x, "depends on the model's inputs was read"),
    "mask": (lambda x: x[x > 0], "depends on the model's inputs was read"),
    "numpy": (lambda x: frit.asarray(x.numpy()), "depends on the model's inputs was read"),
    "loop": (lambda x: frit.stack([row * 2 for row in x]), "differs between batch sizes 2 and 3"),
    "parity": (lambda x: x.exp() if len(x) % 2 else x.sin(), "is sin in one and exp in the other"),
    "large batches": (lambda x: x if len(x) < 100 else -x, "differs between batch sizes 2 and 1009"),
    "one sample": (lambda x: x.squeeze(), "differs between batch sizes 2 and 1:"),
    "clamped": (lambda x: x[:8], "not linear in the batch size: it is 2 at 2, 3 at 3, 8 at 1009"),
    "square": (lambda x: (x @ x.T).flatten(), "a size of reshape is not linear"),
    "root": (lambda x: x / len(x) ** 0.5, "an argument of divide changes with the batch size"),
    "host list": (lambda x: x + frit.asarray([[1.0]] * len(x)), "takes from memory is not the same"),
    "random": (lambda x: F.dropout(x, training=True), r"draws random numbers \(dropout\)"),
    "noise": (lambda x: x + frit.randn(3), r"draws random numbers \(normal\)"),
    "state": (with_state, "writes to a parameter or a buffer"),
    "thread": (in_another_thread, "another thread"),
    "two at once": (lambda x: frit.cumulative_prod(x, axis=1).to(frit.int32) << 1, "ONNX: cumprod, shift_left$"),
    "opset": (lambda x: x.to(frit.int32) & 3, r"bitwise_and \(it needs opset 18\)"),
    "complex": (lambda x: (x * 1j).imag, "complex numbers"),
    "nothing": (lambda x: None, "returns no tensor"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_its_cause_and_keeps_the_old_file(name, path):
    function, message = REFUSALS[name]
    path.write_bytes(b"old")
    with pytest.raises(frit.ValueError, match=message):
        frit.onnx.export(function, frit.ones((1, 3)), path)
    assert path.read_bytes() == b"old"
    assert (frit.ones(3).reshape(3, 1) + 1).sum().item() == 6


def test_what_no_output_needs_is_not_refused(path):
    frit.onnx.export(lambda x: (frit.cumulative_prod(x, axis=1), x.relu())[1], frit.ones((1, 3)), path)
    assert operators(path) == {"Relu"}


def test_a_model_with_a_limit_on_the_batch(path):
    table = frit.ones((16, 3))
    with pytest.raises(frit.ShapeError, match="verified_batch"):
        frit.onnx.export(lambda x: x + table[: len(x)], frit.ones((1, 3)), path)
    frit.onnx.export(lambda x: x + table[: len(x)], frit.ones((1, 3)), path, verified_batch=16)
    assert ports(path)["output"] == ["batch", 3]
    frit.onnx.export(lambda x: x + table, table, path, dynamic_batch=False)
    assert ports(path)["output"] == [16, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"opset_version": 13}, "opset 13 is not between 14 and 23"),
        ({"input_names": ["a", "b"]}, "2 input names for 1 inputs"),
        ({"output_names": ["input"]}, "have the name 'input'"),
        ({"output_names": [""]}, "is empty"),
        ({"batch_axes": [2]}, "has no axis 2"),
        ({"batch_axes": [0, 0]}, "2 batch axes for 1 inputs"),
        ({"verified_batch": 3}, "verified_batch is 3"),
    ],
)
def test_bad_options(options, message, path):
    with pytest.raises(frit.Error, match=message):
        frit.onnx.export(nn.ReLU(), frit.ones((1, 3)), path, **options)
    with pytest.raises(frit.DTypeError, match="not ndarray"):
        frit.onnx.export(nn.ReLU(), np.ones(3), path)
    assert not path.exists()
