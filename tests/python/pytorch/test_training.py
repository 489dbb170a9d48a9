"""PyTorch's tools for training work on the device, and a loop is one plan for each step."""

import contextlib
import copy
import functools
import inspect

import psutil
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn
from torch.utils.checkpoint import checkpoint

import frit
from pytorch_support import assert_as_on_cpu, assert_same, counting, mlp, seeded, step
from support import is_hardware_gpu


def gradients(model):
    return {name: parameter.grad for name, parameter in model.named_parameters()}


@contextlib.contextmanager
def offloaded():
    with torch.autograd.graph.save_on_cpu(pin_memory=True):
        yield


@pytest.mark.parametrize(
    "call",
    [
        functools.partial(checkpoint, use_reentrant=True),
        functools.partial(checkpoint, use_reentrant=False),
        lambda layer, x: offloaded()(layer)(x),
    ],
    ids=["reentrant", "not reentrant", "on the CPU"],
)
@pytest.mark.parametrize("is_narrow", [False, True])
def test_saving_memory_changes_no_gradient(call, is_narrow):
    layer, results = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.3, batch_first=True).to("frit"), []
    for run in (call, lambda layer, x: layer(x)):
        torch.manual_seed(1)
        layer.zero_grad()
        x = seeded(2, 5, 8).to("frit").requires_grad_()
        with torch.autocast("frit", torch.bfloat16, enabled=is_narrow):
            y = run(layer, run(layer, x))
        (y * seeded(2, 5, 8, seed=1).to("frit")).sum().backward()
        results.append([y, x.grad, gradients(layer), torch.rand(2, device="frit")])
    assert_same(*results, 5e-2 if is_narrow else 1e-4)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", [torch.optim.AdamW, functools.partial(torch.optim.SGD, momentum=0.9)])
@pytest.mark.parametrize("overflow", [0, 2])
def test_the_scaler_skips_steps_that_overflow(kind, fused, overflow):
    def program(place):
        model, history = mlp(4, 8, 2).to(place), []
        # The CPU's fused SGD reads unwritten momentum if its first step is skipped.
        optimizer = kind(model.parameters(), lr=0.05, fused=fused and place == "frit")
        scaler = torch.amp.GradScaler(place, init_scale=256, growth_interval=2)
        for number in range(5):
            optimizer.zero_grad()
            with torch.autocast(place, torch.float16):
                y = model(seeded(6, 4).to(place))
            scaler.scale(y.float().square().mean() * (1e9 if number == overflow else 1)).backward()
            if number == 3:
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), 0.1)
            scaler.step(optimizer)
            scaler.update()
            history.append((y, scaler.get_scale(), copy.deepcopy(model.state_dict())))
        return history

    assert_as_on_cpu(program, 5e-3)


def optimizer_forms():
    for name, kind in vars(torch.optim).items():
        if name in ("Optimizer", "SparseAdam") or not inspect.isclass(kind):
            continue
        known = inspect.signature(kind).parameters
        settings = {"momentum": 0.9, "weight_decay": 0.1, "amsgrad": True, "centered": True, "maximize": True}
        yield pytest.param(kind, {}, id=name)
        for form in ({"foreach": False}, {"foreach": True}, {"fused": True}):
            if form.keys() <= known.keys():
                chosen = {key: value for key, value in settings.items() if key in known}
                yield pytest.param(kind, form | chosen, id=f"{name} {form}")


@pytest.mark.parametrize(("kind", "options"), list(optimizer_forms()))
def test_optimizers(kind, options):
    def program(place):
        model, x = nn.Sequential(nn.Linear(4, 6, False), nn.Tanh(), nn.Linear(6, 2, False)), seeded(8, 4).to(place)
        optimizer = kind(model.to(place).parameters(), lr=0.02, **options)

        def closure():
            optimizer.zero_grad()
            loss = (model(x) - 1).square().mean()
            loss.backward()
            return loss

        for _ in range(1 if kind is torch.optim.LBFGS else 3):
            optimizer.step(closure)
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return model.state_dict()

    assert_as_on_cpu(program, 2e-3 if kind is torch.optim.Muon else 1e-4)


@pytest.mark.parametrize("foreach", [None, False, True])
@pytest.mark.parametrize("order", [1, 2, float("inf")])
def test_clipping(foreach, order):
    def program(place):
        model = mlp(4, 8, 2).to(place)
        model(seeded(6, 4).to(place)).sum().backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5, order, error_if_nonfinite=True, foreach=foreach)
        nn.utils.clip_grad_value_(model.parameters(), 0.05, foreach=foreach)
        return norm, gradients(model)

    assert_as_on_cpu(program)


def attend(model, x):
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):  # The CPU's default has no second derivative.
        return F.scaled_dot_product_attention(*model(x)[None].chunk(3, -1), is_causal=True)


LAYERS = {
    "linear": (lambda: mlp(4, 5, 2), None),
    "attention": (lambda: nn.Linear(4, 12), attend),
    "cross-entropy": (lambda: nn.Linear(4, 4), lambda net, x: F.cross_entropy(net(x), x.argmax(1))),
    "layer norm": (lambda: nn.LayerNorm(4), None),
    "rms norm": (lambda: nn.RMSNorm(4), None),
    "group norm": (lambda: nn.GroupNorm(2, 6), None),
    "batch norm": (lambda: nn.BatchNorm1d(6, track_running_stats=False), None),
    "convolution": (lambda: nn.Conv1d(6, 2, 3), None),
    "lstm": (lambda: nn.LSTM(4, 3), lambda net, x: net(x)[0]),
}


def layer_loss(name, place):
    make, call = LAYERS[name]
    model = make().to(place)

    def loss(x, weights=None):
        net = model if weights is None else functools.partial(torch.func.functional_call, model, weights)
        return (call(net, x) if call else net(x)).sin().sum()

    return model, loss


@pytest.mark.parametrize("name", LAYERS)
def test_double_backward(name):
    def program(place):
        (model, loss), x = layer_loss(name, place), seeded(3, 6, 4).to(place).requires_grad_()
        first = torch.autograd.grad(loss(x), [x, *model.parameters()], create_graph=True)
        sum(gradient.square().sum() for gradient in first).backward()
        return first, x.grad, gradients(model)

    assert_as_on_cpu(program, 1e-3)


def forward_mode(loss, x):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(loss(torch.autograd.forward_ad.make_dual(x, x.cos()))).tangent


TRANSFORMS = {
    "grad": lambda loss, x, weights: torch.func.grad(loss, (0, 1))(x, weights),
    "vmap": lambda loss, x, weights: torch.func.vmap(loss)(torch.stack([x, -x])),
    "vmap of grad": lambda loss, x, w: torch.func.vmap(torch.func.grad(loss, 1), (0, None))(torch.stack([x, -x]), w),
    "jvp": lambda loss, x, weights: torch.func.jvp(loss, (x, weights), (x.cos(), weights)),
    "jvp of grad": lambda loss, x, weights: torch.func.jvp(torch.func.grad(loss), (x,), (x.cos(),)),
    "dual": lambda loss, x, weights: forward_mode(loss, x),
    "batched backward": lambda loss, x, weights: torch.autograd.functional.jacobian(loss, x, vectorize=True),
}
REFUSED = {
    "dual": ["linear", "attention", "cross-entropy"],
    "batched backward": ["attention", "cross-entropy", "lstm"],
}


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:There is a performance drop")
@pytest.mark.parametrize(  # The CPU cannot map an LSTM either.
    ("name", "transform"), [(name, how) for name in LAYERS for how in TRANSFORMS if name != "lstm" or "vmap" not in how]
)
def test_function_transforms(name, transform):
    def program(place):
        model, loss = layer_loss(name, place)
        with torch.backends.mkldnn.flags(False, allow_tf32=None):  # Its LSTM has no forward mode.
            return TRANSFORMS[transform](loss, seeded(3, 6, 4).to(place), model.state_dict())

    if name in REFUSED.get(transform, ()):
        with pytest.raises(RuntimeError, match=r"Batching rule not implemented|forward AD with linear"):
            program("frit")
    else:
        assert_as_on_cpu(program, 1e-3)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, functools.partial(nn.LSTM, proj_size=2)])
@pytest.mark.parametrize("is_packed", [False, True])
def test_recurrences(kind, is_packed):
    def program(place):
        model = kind(4, 5, num_layers=2, bidirectional=True, batch_first=True).to(place)
        x = seeded(3, 6, 4).to(place).requires_grad_()
        y, state = model(rnn.pack_padded_sequence(x, [2, 6, 4], True, enforce_sorted=False) if is_packed else x)
        y = rnn.pad_packed_sequence(y, True)[0] if is_packed else y
        (y.sin().sum() + state[-1].sum()).backward()
        return y, state, x.grad, gradients(model)

    assert_as_on_cpu(program)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
@pytest.mark.parametrize("bias", [False, True])
def test_cells(kind, bias):
    def program(place):
        cell, state = kind(4, 5, bias).to(place), None
        for x in seeded(3, 2, 4).to(place):
            state = cell(x, state)
        state[0].sum().backward()
        return state, gradients(cell)

    assert_as_on_cpu(program)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_evaluation(context):
    def program(place):
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2).to(place).eval()
        lstm, cell = nn.LSTM(4, 4).to(place), nn.GRUCell(4, 4).to(place)
        with context():
            x = seeded(2, 3, 4).to(place)
            padding = torch.tensor([[0, 0, 1], [0, 0, 0]]).to(place, torch.bool)
            y = lstm(encoder(x, src_key_padding_mask=padding) * ~padding[..., None])[0]  # Padded outputs are undefined.
            y.view(-1)[1] = 2
            row = cell.weight_ih[1:].T.unsqueeze(0)[0, 2]
            loss = F.cross_entropy(cell(y[0]), x[0].argmax(1))
        return y, loss, row, row.is_inference(), y[0] + 1

    assert_as_on_cpu(program)


def test_a_bad_index_raises_at_a_read(device):
    model = nn.Embedding(5, 3).to("frit")
    optimizer, good = torch.optim.SGD(model.parameters()), torch.tensor([1, 4], device="frit")
    with pytest.raises(IndexError):
        model(good + 1).cpu()
    assert step(model, optimizer, good).isfinite()
    with pytest.raises(IndexError):
        step(model, optimizer, good + 1).item()


def training_loop(**options):
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Linear(8, 3)).to("frit")
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9999)

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(torch.randn(16, 4).to("frit")), torch.randint(3, (16,)).to("frit"))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
        return loss.item()

    return train


@pytest.mark.parametrize("options", [{}, {"foreach": False}, {"fused": True}])
def test_a_step_is_one_cached_plan(options):
    train = training_loop(**options)
    train(4)
    with counting() as grown:
        train(5)
    assert (grown.plans_run, grown.plans_built) == (5, 0)


@pytest.mark.parametrize("steps", [400, pytest.param(10_000, marks=pytest.mark.sweep)])
def test_memory_is_flat(steps):
    train = training_loop()
    train(100)
    before = torch.frit.memory_allocated(), psutil.Process().memory_info().rss
    train(steps)
    assert torch.frit.memory_allocated() <= before[0]
    assert psutil.Process().memory_info().rss < before[1] + (1 << 20)


def test_a_loop_over_experts_waits_only_for_the_router(device):
    def program(place):
        x, router, experts = (torch.randn(shape).to(place).requires_grad_() for shape in ((24, 8), (8, 6), (6, 8, 8)))
        with counting() as counts:
            weights, choices = (x @ router).softmax(-1).topk(2)
            masks, total = F.one_hot(choices, 6).permute(2, 1, 0), torch.zeros_like(x)
            for (number,) in (masks.sum((1, 2)) > 0).nonzero():
                places, rows = torch.where(masks[number])
                total.index_add_(0, rows, (x[rows] @ experts[number]).tanh() * weights[rows, places, None])
        assert counts.waits <= 2 or device.type == "cpu"
        return total, torch.autograd.grad(total.square().sum(), (x, router, experts))

    assert_as_on_cpu(program)


def test_autocast_keeps_narrow_weights_fresh(device):
    """Releasing the cache drops the 16-bit weights, so that the second run casts them in each step."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.projections = nn.ModuleList(nn.Linear(16, 16) for _ in range(3))

        @torch.autocast("frit", torch.bfloat16)
        def forward(self, x):
            x = x.tanh()
            q, k, v = (layer(x).view(2, -1, 2, 8).transpose(1, 2) for layer in self.projections)
            return F.scaled_dot_product_attention(q, k, v).float()

    results, kernels = [], []
    for between in (lambda: None, frit.release_cached_memory):
        torch.manual_seed(0)
        model, x = Attention().to("frit"), seeded(2, 128, 16).to("frit")
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.05, eps=1e-3)
        for number in range(5):
            if number == 3:
                model.projections[1].weight.data.mul_(-2)
            between()
            with counting() as grown:
                step(model, optimizer, x)
            kernels += [grown.kernels_launched] * (number == 2)
        results.append(list(model.parameters()))
    assert kernels[1] == kernels[0] + (device.type != "cpu")
    assert_same(*results, 1e-2 if is_hardware_gpu(device) else 0)  # Its libraries' sums need not repeat bit for bit.
