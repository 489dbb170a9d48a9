"""Attention, the transformer's layers and whole GPTs, against PyTorch."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, is_sampled, to_frit, values
from workloads import models


def twin(make):
    """The same layer from both libraries, with PyTorch's in float64 and all parameters random."""
    ours, theirs = make(frit.nn), make(torch.nn).double()
    assert [(name, p.shape) for name, p in ours.named_parameters()] == [
        (name, p.shape) for name, p in theirs.named_parameters()
    ]
    for parameter in theirs.parameters():
        parameter.data = (torch.randn(parameter.shape) * 0.3).double()
    ours.load_state_dict({name: to_frit(value.float()) for name, value in theirs.state_dict().items()})
    return ours, theirs


def assert_same_gradients(ours, theirs, actual, expected):
    assert_close(actual, expected)
    seed = torch.randn(expected.shape)
    actual.backward(to_frit(seed))
    expected.backward(seed.double())
    for (_, mine), reference in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        assert_close(mine.grad, reference.grad, least_scale=1)


def hidden(*shape):
    mask = torch.rand(shape) < 0.3
    mask[..., 0] = False
    return mask


@pytest.mark.parametrize(
    ("settings", "shapes", "masks"),
    [
        ({}, [(5, 2, 8)], {}),
        ({"batch_first": True, "bias": False}, [(2, 5, 8)], {"attn_mask": (5, 5), "key_padding_mask": (2, 5)}),
        ({"kdim": 3, "vdim": 6}, [(5, 2, 8), (7, 2, 3), (7, 2, 6)], {"attn_mask": (4, 5, 7)}),
        ({"add_bias_kv": True, "add_zero_attn": True}, [(5, 8), (7, 8), (7, 8)], {"key_padding_mask": (7,)}),
    ],
)
def test_multihead_attention_follows_pytorch(device, settings, shapes, masks):
    ours, theirs = twin(lambda nn: nn.MultiheadAttention(8, 2, **settings))
    inputs = [torch.randn(shape) for shape in shapes]
    masks = {name: hidden(*shape) for name, shape in masks.items()}
    for averaged in (True, False):
        actual = ours(
            *([to_frit(x) for x in inputs] * 3)[:3],
            average_attn_weights=averaged,
            **{name: to_frit(mask) for name, mask in masks.items()},
        )
        expected = theirs(*([x.double() for x in inputs] * 3)[:3], average_attn_weights=averaged, **masks)
        assert_close(actual[1], expected[1])
    assert_same_gradients(ours, theirs, actual[0], expected[0])


@pytest.mark.parametrize(
    "settings", [{}, {"norm_first": True, "batch_first": True, "activation": "gelu", "bias": False}]
)
def test_encoder_layer_follows_pytorch(device, settings):
    ours, theirs = twin(lambda nn: nn.TransformerEncoderLayer(8, 2, 16, dropout=0, **settings))
    x, padding = torch.randn(5, 5, 8), hidden(5, 5)
    actual = ours(to_frit(x), src_key_padding_mask=to_frit(padding), is_causal=True)
    assert_same_gradients(ours, theirs, actual, theirs(x.double(), torch.ones(5, 5).triu(1).bool(), padding))


def test_layers_start_as_pytorchs_do_and_can_be_copied():
    def make(nn):
        return nn.ModuleList(
            [
                nn.TransformerEncoderLayer(128, 4, 256),
                nn.Embedding(200, 64, 3),
                nn.RMSNorm(9),
                nn.MultiheadAttention(512, 2, add_bias_kv=True),
            ]
        )

    ours, theirs = make(frit.nn), make(torch.nn).state_dict()
    assert list(ours.state_dict()) == list(theirs)
    for name, value in ours.state_dict().items():
        assert values(value).std() == pytest.approx(values(theirs[name]).std(), rel=0.15), name
    assert not values(ours[1].weight)[3].any()
    x = frit.randn(3, 2, 128)
    for copied in (copy.deepcopy(ours[0]), pickle.loads(pickle.dumps(ours[0]))):
        assert_equal(copied.eval()(x), ours[0].eval()(x))


def test_swiglu_block(device):
    block, x = frit.nn.SwiGLU(4, 6), frit.randn(3, 4)
    gate, up, down = (torch.tensor(values(p)).double() for p in block.parameters())
    wide = torch.tensor(values(x)).double()
    assert_close(block(x), (torch.nn.functional.silu(wide @ gate.T) * (wide @ up.T)) @ down.T)


@pytest.mark.parametrize("dtype", [frit.float32, frit.bfloat16])
@pytest.mark.parametrize("length", [2, 32])
def test_a_query_that_sees_no_key_gives_zeros(device, mode, dtype, length):
    q, k, v = (frit.randn(1, 2, length, 16, dtype=dtype, requires_grad=True) for _ in range(3))
    mask = (frit.arange(length) > 0).view(length, 1).expand(length, length).contiguous()
    output = F.scaled_dot_product_attention(q, k, v, mask)
    output.sum().backward()
    assert not values(output)[:, :, 0].any() and not values(q.grad)[:, :, 0].any()
    assert all(np.isfinite(values(x)).all() for x in (output, q.grad, k.grad, v.grad))
    assert math.isnan(frit.full((2,), -math.inf).softmax(0)[0].item())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_attention_dropout_is_the_same_in_the_gradient(device, dtype):
    q, k, v, seed = (torch.randn(2, heads, 64, 64).to(getattr(torch, dtype)) for heads in (4, 2, 2, 4))

    def attend(*operands):
        return F.scaled_dot_product_attention(*operands, frit.ones(64, 64) > 0, dropout_p=0.25, enable_gqa=True)

    frit.manual_seed(3)
    identity = to_frit(torch.eye(64, dtype=q.dtype).expand(v.shape).contiguous())
    kept, next_kept = (values(attend(to_frit(q), to_frit(k), identity)) != 0 for _ in range(2))
    assert kept.mean() == pytest.approx(0.75, abs=0.02) and (kept == next_kept).mean() == pytest.approx(0.625, abs=0.02)
    assert (kept[0, 0] == kept[1, 1]).mean() == pytest.approx(0.625, abs=0.05)

    frit.manual_seed(3)
    ours, exact = [to_frit(x, requires_grad=True) for x in (q, k, v)], [x.double().requires_grad_() for x in (q, k, v)]
    actual = attend(*ours)
    keys, rows = (x.repeat_interleave(2, 1) for x in exact[1:])
    expected = ((exact[0] @ keys.mT / 8).softmax(-1) * torch.tensor(kept) / 0.75) @ rows
    actual.backward(to_frit(seed))
    expected.backward(seed.double())
    for mine, reference in zip([actual, *(x.grad for x in ours)], [expected, *(x.grad for x in exact)], strict=True):
        assert_close(mine, reference)


def attend_as_on_cuda(*operands, architecture=90, **options):
    """Records the work for CUDA on any device. It runs later, so nothing is compiled for that."""
    frit.synchronize()
    frit.set_cuda_precompile(0 if operands[0].device.type == "cuda" else architecture)
    result = F.scaled_dot_product_attention(*operands, **options)
    frit.set_cuda_precompile(0)
    return result


def test_the_first_lengths_of_attention_are_not_padded():
    def padded(length):
        x = frit.randn(2, 2, length, 8).to(frit.bfloat16)
        with frit.profile() as found:  # No other test has used up the lengths of this architecture.
            frit.eval(attend_as_on_cuda(x, x, x, is_causal=True, architecture=86))
        return 256 if "attention [2, 2, 256, 8]" in found.table() else length

    found = [padded(length) for length in (136, 141, 144, 152, 160, 136)]
    assert found == [136, 256, 144, 152, 256, 136]


@pytest.mark.parametrize("kind", ["plain", "causal", "causal-longer", "masked", "additive-by-key", "dropout"])
def test_attention_is_padded_if_it_is_causal_or_masked(device, kind):
    lengths = [197, 131, 256, 21, 128, 1101] if device.type == "cuda" else [131, 21][: 1 + (device.type == "cpu")]
    for queries in lengths:
        keys = {"plain": queries + 5, "causal-longer": queries - 4, "dropout": min(queries, 59)}.get(kind, queries)
        q, seed = torch.randn(2, 2, 4, queries, 64).bfloat16()
        k, v = torch.randn(2, 2, 2, keys, 64).bfloat16()
        options, factors = (
            {"enable_gqa": True, "is_causal": kind.startswith("causal") or kind == "dropout"},
            torch.ones(()),
        )
        bias = torch.zeros(queries, keys, dtype=q.dtype)
        if options["is_causal"]:
            bias = torch.full_like(bias, -math.inf).triu(1)
        if kind == "masked":
            bias[:, 1:].masked_fill_(torch.rand(queries, keys - 1) < 0.3, -math.inf)
            options["attn_mask"] = to_frit(bias == 0)
        elif kind == "additive-by-key":
            bias = torch.randn(2, 1, 1, keys, dtype=q.dtype)
            options["attn_mask"] = to_frit(bias)
        elif kind == "dropout":
            options["dropout_p"] = 0.25
            frit.manual_seed(3)
            identity = torch.eye(keys, 64, dtype=q.dtype).expand(v.shape).contiguous()
            kept = values(attend_as_on_cuda(*map(to_frit, (q, k, identity)), **options))[..., :keys] != 0
            factors = torch.tensor(kept) / 0.75
            frit.manual_seed(3)
        ours = [to_frit(x, requires_grad=True) for x in (q, k, v)]
        with frit.profile() as found:
            actual = attend_as_on_cuda(*ours, **options)
            frit.eval(actual)
        padded = {21: 32, 131: 256, 197: 256, 1101: 1152}.get(queries, queries)
        assert f"[2, 4, {queries if kind == 'plain' else padded}, 64]" in found.table()
        exact = [x.double().requires_grad_() for x in (q, k, v)]
        columns, rows = (x.repeat_interleave(2, 1) for x in exact[1:])
        expected = ((exact[0] @ columns.mT / 8 + bias).softmax(-1) * factors) @ rows
        actual.backward(to_frit(seed))
        expected.backward(seed.double())
        assert_close(actual, expected)
        # The gradients start from the rounded result, so a single element may be off by more than its own rounding.
        for mine, reference in zip(ours, exact, strict=True):
            assert np.linalg.norm(values(mine.grad) - reference.grad.numpy()) < 2**-7 * reference.grad.norm()


def test_attention_memory_is_linear_in_the_length(device, pytestconfig):
    length = 4096 if is_sampled(device, pytestconfig) else 16384
    q, k, v = (torch.randn(1, 1, length, 4) for _ in range(3))
    ours = [to_frit(x, requires_grad=True) for x in (q, k, v)]
    frit.reset_peak_bytes()
    before = frit.stats().bytes_in_use
    output = F.scaled_dot_product_attention(*ours, is_causal=True)
    output.backward(ours[2].detach())
    frit.synchronize()
    assert frit.stats().peak_bytes - before < 2048 * length
    exact = [x.double().requires_grad_() for x in (q, k, v)]
    expected = torch.nn.functional.scaled_dot_product_attention(*exact, is_causal=True)
    expected.backward(v.double())
    for mine, reference in zip([output, *(x.grad for x in ours)], [expected, *(x.grad for x in exact)], strict=True):
        assert_close(mine, reference, least_scale=1)  # The terms that cancel are about that large.


def test_layer_norm_of_large_halves(device, mode):
    assert_equal(F.layer_norm(frit.asarray([300, -300], dtype=frit.float16), 2), [1, -1])


def test_residual_dropout_and_norm_are_one_kernel(device):
    x, branch, weight = frit.randn(64, 256), frit.randn(64, 256), frit.randn(256)
    for norm in (F.layer_norm, F.rms_norm):
        with counting() as grown:
            total = x + F.dropout(branch, 0.1)
            frit.eval(total, norm(total, 256, weight))
        assert grown.kernels_launched == 1


def test_cross_entropy_keeps_no_second_copy_of_the_logits(device):
    logits, target = frit.randn(256, 4096, dtype=frit.bfloat16, requires_grad=True), frit.randint(0, 4096, (256,))
    frit.synchronize()
    frit.reset_peak_bytes()
    before, size = frit.stats().bytes_in_use, 256 * 4096 * 2
    with frit.autocast(frit.bfloat16):
        loss = F.cross_entropy(logits, target, ignore_index=3, label_smoothing=0.1)
    assert loss.item() > 0 and frit.stats().peak_bytes - before < 0.1 * size
    loss.backward()
    frit.synchronize()
    assert frit.stats().peak_bytes - before < 1.1 * size  # The gradient.


def test_attention_writes_its_gradients_into_a_joint_projections(device):
    joint, seed = torch.randn(2, 24, 3, 2, 16), torch.randn(2, 2, 24, 16)
    ours, exact, incoming = to_frit(joint, requires_grad=True), joint.double().requires_grad_(), to_frit(seed)
    with counting() as grown:
        F.scaled_dot_product_attention(*ours.permute(2, 0, 3, 1, 4)).backward(incoming)
        frit.eval()
    torch.nn.functional.scaled_dot_product_attention(*exact.permute(2, 0, 3, 1, 4)).backward(seed.double())
    assert grown.kernels_launched == 2
    assert_close(ours.grad, exact.grad)


def test_bad_tokens_raise_and_ignored_ones_do_not(device):
    table = frit.randn(4, 3)
    for index in (-1, 4):
        with pytest.raises(frit.IndexError, match="embedding"):
            F.embedding(frit.asarray([0, index]), table).tolist()
    logits = table.clone().requires_grad_()
    loss = F.cross_entropy(logits, frit.full((4,), -100))
    loss.backward()
    assert math.isnan(loss.item()) and not values(logits.grad).any()
    assert F.cross_entropy(frit.asarray([[0, -math.inf]]), frit.asarray([0])).item() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.scaled_dot_product_attention(x, x[..., :3], x), "keys need the queries' size"),
        (lambda x: F.scaled_dot_product_attention(x, x[:2], x[:2]), "without enable_gqa"),
        (lambda x: F.scaled_dot_product_attention(x, x[:3], x[:3], enable_gqa=True), "do not divide"),
        (lambda x: F.scaled_dot_product_attention(x, x, x, frit.ones(2, 4, 5, 5)), "does not fit scores"),
        (lambda x: F.scaled_dot_product_attention(x, x, x, frit.ones(5, 5).long()), "bool or floating-point"),
        (lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=2), "between 0 and 1"),
        (lambda x: F.layer_norm(x, 5), "does not end in"),
        (lambda x: F.rms_norm(x, 6, x), "does not fit the normalized shape"),
        (lambda x: F.rotary(x[..., :3]), "even size"),
        (lambda x: F.embedding(x, x[0]), "must be integers"),
        (lambda x: F.cross_entropy(x[0], x[0, :, 0].long(), x[0, 0, :2]), "does not fit 6 classes"),
        (lambda x: F.cross_entropy(x[0], x[0], label_smoothing=2), "between 0 and 1"),
        (lambda x: frit.nn.MultiheadAttention(6, 4), "do not divide"),
        (lambda x: frit.nn.MultiheadAttention(6, 2)(x, x, x[:2]), "as many values as keys"),
        (lambda x: frit.nn.MultiheadAttention(6, 2)(x, x, x, attn_mask=x[0]), "attn_mask has shape"),
    ],
)
def test_bad_arguments_name_their_cause(call, message):
    with pytest.raises(frit.Error, match=message):
        call(frit.randn(4, 5, 6))


def gpt_losses(library, net, batches, precision):
    loss = models.loss_function(library.nn, net, precision)
    step = models.stepper(loss, library.optim.AdamW(net.parameters()), batches[:, :, :-1], batches[:, :, 1:].flatten(1))
    return np.array([loss.item() for loss in [step(i) for i in range(len(batches))]])


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, {"atol": 1e-3}), (frit.bfloat16, {"rtol": 0.02})])
def test_gpt_follows_pytorch_for_50_steps(device, request, dtype, tolerance):
    full_size = request.config.getoption("full")
    config = models.GPTS["gpt-small"] if full_size else models.Gpt(2, 32, 2, 256, 24, 4)
    text = torch.tensor(list(Path(__file__).read_bytes()))
    batches = text[torch.randint(len(text) - config.context, (50, config.batch, 1)) + torch.arange(config.context + 1)]
    ours, theirs = models.gpt(frit, config), models.gpt(torch, config)
    ours.load_state_dict({name: to_frit(value) for name, value in theirs.state_dict().items()})
    actual = gpt_losses(frit, ours, to_frit(batches), lambda: frit.autocast(dtype))
    torch.set_num_threads(4 if full_size else 1)
    expected = gpt_losses(torch, theirs, batches, torch.enable_grad)
    assert expected[-1] < 0.8 * expected[0]
    print(
        f"largest difference {np.abs(actual - expected).max():.2g}, relative {np.abs(actual / expected - 1).max():.2g}"
    )
    np.testing.assert_allclose(actual, expected, **tolerance)
