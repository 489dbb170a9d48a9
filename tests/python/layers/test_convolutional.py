"""The layers of convolutional networks, and ResNet, against PyTorch's in training and in evaluation."""

import copy

import pytest
import torch

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, dtype_name, sampled, to_frit
from workloads import models

LAYERS = {
    "Conv1d": (lambda nn: nn.Conv1d(4, 6, 3, padding=2, groups=2, padding_mode="circular"), (3, 4, 9)),
    "Conv2d": (lambda nn: nn.Conv2d(3, 4, (3, 2), padding="same", padding_mode="reflect"), (2, 3, 6, 5)),
    "Conv3d": (lambda nn: nn.Conv3d(2, 3, 3, 2, 1, bias=False, padding_mode="replicate"), (2, 2, 5, 6, 4)),
    "ConvTranspose1d": (lambda nn: nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5)),
    "ConvTranspose2d": (lambda nn: nn.ConvTranspose2d(3, 2, 2, 2), (2, 3, 4, 5)),
    "MaxPool1d": (lambda nn: nn.MaxPool1d(3, 2, dilation=2), (2, 3, 11)),
    "AvgPool1d": (lambda nn: nn.AvgPool1d(2), (2, 3, 11)),
    "AvgPool2d": (lambda nn: nn.AvgPool2d(3, 1, 1, count_include_pad=False), (2, 3, 5, 6)),
    "AvgPool3d": (lambda nn: nn.AvgPool3d(2, ceil_mode=True), (2, 3, 5, 4)),
    "AdaptiveAvgPool1d": (lambda nn: nn.AdaptiveAvgPool1d(1), (2, 3, 11)),
    "AdaptiveAvgPool2d": (lambda nn: nn.AdaptiveAvgPool2d((None, 2)), (2, 3, 5, 6)),
    "AdaptiveAvgPool3d": (lambda nn: nn.AdaptiveAvgPool3d(2), (2, 4, 4, 6)),
    "AdaptiveMaxPool1d": (lambda nn: nn.AdaptiveMaxPool1d(3), (2, 3, 11)),
    "AdaptiveMaxPool2d": (lambda nn: nn.AdaptiveMaxPool2d(1), (2, 3, 5, 6)),
    "BatchNorm1d": (lambda nn: nn.BatchNorm1d(5, momentum=None), (33, 5)),
    "BatchNorm2d": (lambda nn: nn.BatchNorm2d(3, eps=1e-3, momentum=0.3), (4, 3, 5, 6)),
    "BatchNorm3d": (lambda nn: nn.BatchNorm3d(2, affine=False, track_running_stats=False), (3, 2, 4, 3, 2)),
    "GroupNorm": (lambda nn: nn.GroupNorm(2, 6), (3, 6, 5)),
    "InstanceNorm1d": (lambda nn: nn.InstanceNorm1d(3), (3, 9)),
    "InstanceNorm2d": (lambda nn: nn.InstanceNorm2d(3, affine=True, track_running_stats=True), (4, 3, 5, 6)),
    "InstanceNorm3d": (lambda nn: nn.InstanceNorm3d(2, track_running_stats=True), (2, 4, 3, 2)),
}


def twin(ours, theirs):
    """Gives `ours` the state of `theirs`, and returns that in float64."""
    ours.load_state_dict({name: to_frit(value) for name, value in theirs.state_dict().items()})
    return theirs.double()


def assert_same_state(ours, theirs):
    for name, value in ours.state_dict().items():
        assert_close(value, theirs.state_dict()[name])


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_in_both_modes(device, name):
    make, shape = LAYERS[name]
    ours, theirs = make(frit.nn), make(torch.nn)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    twin(ours, theirs)
    for training in (True, True, False):
        drawn = torch.randn(shape) * 2 + 1
        x, exact = to_frit(drawn, requires_grad=True), drawn.double().requires_grad_()
        result, expected = ours.train(training)(x), theirs.train(training)(exact)
        seed = torch.randn(expected.shape)
        result.backward(to_frit(seed))
        expected.backward(seed.double())
        assert_close(result, expected)
        assert_close(x.grad, exact.grad)
        for parameter, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
            assert_close(parameter.grad, reference.grad, least_scale=5)
        assert_same_state(ours, theirs)


@pytest.mark.parametrize("name", [name for name in LAYERS if name.startswith("Conv")])
def test_filters_start_within_the_same_bound(name):
    def bound(nn):
        return max(abs(LAYERS[name][0](nn).weight).max().item() for _ in range(40))

    assert bound(frit.nn) == pytest.approx(bound(torch.nn), rel=0.01)


def test_an_output_size_picks_the_output_padding():
    layer = frit.nn.ConvTranspose2d(2, 3, 3, stride=2, padding=1)
    assert layer(frit.ones((1, 2, 4, 4)), output_size=(1, 3, 8, 7)).shape == (1, 3, 8, 7)


def test_the_running_variance_is_unbiased(device):
    mean, var = frit.zeros(1), frit.ones(1)
    F.batch_norm(frit.asarray([[0.0], [2.0]]), mean, var, training=True)
    assert_close(frit.concat([mean, var]), [0.1, 1.1])


@pytest.mark.parametrize("kind", ["far from zero", "outlying first image", "constant"])
def test_batch_statistics_survive_cancellation(device, kind):
    x = torch.randn(64, 4, 20, 20) * (kind != "constant") + (kind != "outlying first image") * 1024
    x[0] += 1e4 * (kind == "outlying first image")
    layer = frit.nn.BatchNorm2d(4, momentum=1)
    layer(to_frit(x))
    assert_close(layer.running_mean, x.double().mean((0, 2, 3)))
    assert_close(layer.running_var, x.double().var((0, 2, 3)))


def test_a_checkpointed_batch_counts_once(device):
    plain = frit.nn.BatchNorm1d(3)
    again, x = copy.deepcopy(plain), frit.randn(5, 3, requires_grad=True)
    plain(x).square().sum().backward()
    frit.checkpoint(again, x).square().sum().backward()
    assert again.num_batches_tracked.item() == 1
    assert_equal(again.running_var, plain.running_var)


def test_autocast_follows_pytorch_for_cuda(device):
    x = frit.randn(4, 4, 6, 6)
    with frit.autocast(frit.bfloat16):
        narrow = frit.nn.ConvTranspose2d(4, 4, 2)(x)
        results = [make(4)(narrow) for make in (frit.nn.BatchNorm2d, frit.nn.InstanceNorm2d, frit.nn.AvgPool2d)]
        results += [frit.nn.BatchNorm2d(4).eval()(narrow), frit.nn.GroupNorm(2, 4)(narrow)]
    assert [dtype_name(result) for result in results] == ["bfloat16"] * 4 + ["float32"]


def test_a_norm_its_statistics_and_an_activation_take_four_kernels():
    layer, x = frit.nn.BatchNorm2d(8), frit.randn(32, 8, 6, 6)
    frit.eval(x, *layer.state_dict().values())
    with counting() as counts:
        frit.eval(F.relu(layer(x) + x))
    assert counts.kernels_launched == 4  # A sample's mean, the statistics, the result, and the count of batches.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.conv1d(x, x), "conv1d: needs signals"),
        (lambda x: F.conv3d(x, x), r"needs filters \[out, in / groups, depth"),
        (lambda x: F.conv_transpose2d(x, x), "have 3 channels, but filters"),
        (lambda x: F.conv_transpose2d(x, x.transpose(0, 1), output_padding=1), "less than the stride"),
        (lambda x: F.conv_transpose2d(x, x.transpose(0, 1), padding=4), "leaves nothing"),
        (lambda x: F.avg_pool2d(x, 5), "does not fit axis 2"),
        (lambda x: F.avg_pool2d(x, 2, padding=2), "more than half"),
        (lambda x: F.avg_pool2d(x, 2, divisor_override=0), "divisor"),
        (lambda x: F.avg_pool2d(x, (1, 2, 3)), "one for each of 2 axes"),
        (lambda x: F.adaptive_avg_pool2d(x, 0), "not between 1"),
        (lambda x: F.batch_norm(x, None, None), "needs both a running mean"),
        (lambda x: F.batch_norm(x[:1, :, 0, 0], None, None, training=True), "more than one value"),
        (lambda x: F.group_norm(x, 2), "2 groups do not divide"),
        (lambda x: frit.nn.BatchNorm2d(4)(x), r"shape \[4\] does not fit"),
        (lambda x: frit.nn.BatchNorm1d(3)(x), "BatchNorm1d: needs 2 or 3 axes"),
        (lambda x: frit.nn.Conv2d(3, 3, 1, padding_mode="mirror"), "padding mode 'mirror'"),
        (lambda x: frit.models.resnet(19), "depth 19"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(frit.Error, match=message):
        call(frit.ones((2, 3, 4, 4)))


@pytest.mark.parametrize(
    ("depth", "count"), [(18, 11689512), (34, 21797672), (50, 25557032), (101, 44549160), (152, 60192808)]
)
def test_resnet_has_the_published_size_and_keys(depth, count):
    ours = frit.models.resnet(depth)
    with torch.device("meta"):
        theirs = models.resnet(torch.nn, depth)
    assert sum(parameter.size for parameter in ours.parameters()) == count
    assert {name: value.shape for name, value in ours.state_dict().items()} == {
        name: tuple(value.shape) for name, value in theirs.state_dict().items()
    }


@pytest.mark.parametrize("depth", sampled([18, 50], {0}, software_only=True))
def test_resnet_trains_and_evaluates_like_pytorch(device, depth):
    ours = frit.models.resnet(depth, 10)
    theirs = models.resnet(torch.nn, depth, 10)
    for name, parameter in theirs.named_parameters():
        # Tames the deep network, whose random layers would otherwise magnify each rounding.
        if name.endswith(f"bn{2 if depth < 50 else 3}.weight"):
            parameter.data.fill_(0.1)
    twin(ours, theirs)
    images, labels = torch.randn(4, 3, 40, 40), torch.randint(10, (4,))
    logits, expected = ours(to_frit(images)), theirs(images.double())
    F.cross_entropy(logits, to_frit(labels)).backward()
    torch.nn.functional.cross_entropy(expected, labels).backward()
    assert abs(logits - to_frit(expected.float())).max().item() < 1e-4
    for parameter, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        # A ReLU that rounding tips over changes a few elements, so the whole is compared.
        assert (torch.tensor(parameter.grad.numpy()) - reference.grad).norm() < 1e-2 * reference.grad.norm()
    with frit.no_grad():
        logits = ours.eval()(to_frit(images))
    assert abs(logits - to_frit(theirs.eval()(images.double()).float())).max().item() < 1e-4
