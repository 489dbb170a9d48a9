"""A module that is written in C++ behaves as one that is written in Python."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import frit
from frit import nn
from frit.nn import functional as F
from support import run_python

MODULES = {
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), (2, 3, 8)),
    "block": (lambda: frit.models.BasicBlock(4, 6, 2), (2, 4, 6, 6)),
    "swiglu": (lambda: nn.SwiGLU(8, 16), (2, 8)),
    "lora": (
        lambda: frit.quant.LoraLinear(frit.quant.QuantizedLinear.from_linear(nn.Linear(32, 4)), rank=2, alpha=4),
        (2, 32),
    ),
    "gru": (lambda: nn.GRUCell(8, 4), (2, 8)),
    "convolution": (lambda: nn.Conv1d(2, 3, 3, padding="same", padding_mode="reflect"), (1, 2, 5)),
}


def same(a, b):
    return frit.allclose(a, b, atol=1e-6)


def test_python_has_few_forward_methods_of_its_own():
    # Those in `_pytorch` belong to PyTorch's autograd functions, not to layers.
    sources = [path for path in Path(frit.__file__).parent.rglob("*.py") if path.parent.name != "_pytorch"]
    assert sum(len(re.findall(r"def forward\(", path.read_text())) for path in sources) <= 12


def test_a_child_can_be_replaced_by_a_python_module(device):
    class Doubled(nn.Module):
        def __init__(self, inner):
            self.inner = inner

        def forward(self, x):
            return 2 * self.inner(x)

    layer, x = nn.SwiGLU(8, 16), frit.randn(2, 8)
    before = layer(x)
    layer.up_proj = Doubled(layer.up_proj)
    assert same(layer(x), 2 * before)
    layer(x).sum().backward()
    assert all(parameter.grad is not None for parameter in layer.parameters())
    assert "up_proj.inner.weight" in layer.state_dict()


def test_hooks_on_children_see_and_change_what_passes():
    layer, x, seen = nn.TransformerEncoderLayer(8, 2, 16, 0.0), frit.randn(3, 2, 8), {}
    for name, child in layer.named_children():
        child.register_forward_hook(lambda _, args, output, name=name: seen.update({name: output}))
    assert layer(x) is seen["norm2"]
    assert seen["linear1"].shape == (3, 2, 16) and seen["self_attn"][1] is None
    layer.linear2.register_forward_hook(lambda _, args, output: output * 0)
    layer.norm1.register_forward_pre_hook(lambda _, args: x)
    assert same(layer(x), layer.norm2(layer.norm1(x)))


def test_a_subclass_can_wrap_forward():
    class Scaled(nn.Linear):
        def __init__(self):
            super().__init__(4, 3)
            self.scale = nn.Parameter(frit.full((3,), 2.0))

        def forward(self, x):
            return super().forward(x) * self.scale

    layer, x = Scaled(), frit.randn(2, 4)
    assert list(layer.state_dict()) == ["weight", "bias", "scale"]
    assert same(layer(x), 2 * F.linear(x, layer.weight, layer.bias))


@pytest.mark.parametrize("as_buffer", [False, True])
def test_a_computed_weight_passes_its_gradient_on(as_buffer):
    layer, source, x = nn.Linear(2, 1), frit.ones(1, 2, requires_grad=True), frit.asarray([[2.0, 3.0]])
    del layer.weight
    (layer.register_buffer if as_buffer else layer.__setattr__)("weight", source * frit.asarray([5.0, 0.0]))
    layer(x).sum().backward()
    assert source.grad.tolist() == [[10, 0]]


def test_a_plain_tensor_in_a_buffers_place_gets_the_statistics():
    layer, mean = nn.BatchNorm1d(1, momentum=1), frit.zeros(1)
    vars(layer)["running_mean"] = mean
    layer(frit.asarray([[2.0], [4.0]]))
    assert mean.tolist() == [3]


def test_settings_are_read_at_each_call():
    layer, x = nn.Conv2d(1, 1, 3), frit.randn(1, 1, 7, 7)
    layer.stride, layer.bias = (2, 2), None
    assert same(layer(x), F.conv2d(x, layer.weight, stride=2))
    layer.groups = "many"
    with pytest.raises(ValueError, match="groups cannot be 'many'"):
        layer(x)


def test_a_childs_error_and_result_pass_through_unchanged():
    class Failing(nn.Module):
        def forward(self, x):
            raise KeyError("mine")

    class Named(nn.Module):
        def forward(self, x):
            return {"hidden": x}

    layer, x = nn.SwiGLU(4, 6), frit.randn(2, 4)
    layer.down_proj = Failing()
    with pytest.raises(KeyError, match="mine"):
        layer(x)
    layer.down_proj = Named()
    assert layer(x)["hidden"].shape == (2, 6)


def test_a_childs_write_to_its_argument_is_not_lost():
    class Clearing(nn.Module):
        def forward(self, x):
            return x.zero_()

    layer, x = nn.SwiGLU(4, 4), frit.randn(2, 4)
    layer.gate_proj, seen = Clearing(), []
    layer.up_proj.register_forward_pre_hook(lambda _, args: seen.append(args[0].abs().max().item()))
    layer(x)
    assert x.abs().max().item() == 0 and seen == [0]


def test_copies_and_pickles_compute_the_same_in_a_new_process(tmp_path):
    cases = []
    for make, shape in MODULES.values():
        module, x = make().eval(), frit.randn(shape)
        assert same(copy.deepcopy(module)(x), module(x))
        cases.append((module, x, module(x).detach()))
    (tmp_path / "modules.pickle").write_bytes(pickle.dumps(cases))
    done = run_python(f"""
        import pathlib, pickle, frit
        frit.manual_seed(1)
        first = frit.rand(3).tolist()
        frit.manual_seed(1)
        for module, x, expected in pickle.loads(pathlib.Path({str(tmp_path)!r}, "modules.pickle").read_bytes()):
            assert frit.allclose(module(x), expected, atol=1e-6), module
        assert frit.rand(3).tolist() == first
    """)
    assert done.returncode == 0, done.stderr


def test_threads_call_layers_of_one_type_at_once():
    layers, x = [nn.TransformerEncoderLayer(8, 2, 16, 0.0) for _ in range(4)], frit.randn(3, 2, 8)
    for layer in layers:
        layer.linear1.register_forward_hook(lambda _, args, output: output + 0 * output.sum().item())
    expected = [layer(x) for layer in layers]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda i: same(layers[i % 4](x), expected[i % 4]), range(100)))


def test_a_daemon_thread_inside_a_layer_lets_the_program_end():
    done = run_python("""
        import threading, time, frit
        layer, x, started = frit.nn.SwiGLU(4, 4), frit.randn(2, 4), threading.Event()
        layer.up_proj.register_forward_hook(lambda *_: started.set() or time.sleep(0.001))

        def work():
            while True:
                layer(x)

        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_optimizers_have_the_same_defaults_in_both_languages(name):
    parameter = nn.Parameter(frit.zeros(1))
    in_cpp = frit._core.built_in_optimizer(name, [parameter._variable], {})
    assert getattr(frit.optim, name)([parameter])._native.settings() == in_cpp.settings()
