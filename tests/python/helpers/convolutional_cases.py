"""The table's rows for more convolutions, for pooling, and for the norms over channels."""

from torch.nn import functional as T

from cases import Case, layer, positive
from frit.nn import functional as F


def both(name, function, shapes, **options):
    return Case(name, lambda *inputs: function(F, *inputs), lambda *inputs: function(T, *inputs), shapes, **options)


def conv(name, image, weight, filters, **settings):
    shapes = [((2, *image), weight, (filters,)), (image, weight)]
    return layer(name, shapes, str(weight), empty=((0, *image), weight), special=False, **settings)


def pool(name, *shapes, **settings):
    return layer(name, [(shape,) for shape in shapes], empty=((0, *shapes[0][1:]),), **settings)


def norm(name, function, *shapes, **options):
    return both(name, function, [(shape, shape[1:2], shape[1:2]) for shape in shapes], special=False, **options)


def channels_last(x):
    """What a convolution leaves on the CPU and with tensor cores."""
    return x.permute(0, 3, 1, 2)


CASES = [
    conv("conv1d", (4, 37), (6, 2, 3), 6, stride=2, padding=3, dilation=2, groups=2),
    conv("conv1d", (3, 20), (5, 3, 5), 5, padding="same"),
    conv("conv3d", (3, 5, 6, 7), (4, 3, 3, 3, 3), 4, padding=1),
    conv("conv3d", (4, 9, 5, 8), (6, 2, 2, 1, 3), 6, stride=(2, 1, 2), padding=(2, 0, 1), dilation=(3, 1, 2), groups=2),
    conv("conv_transpose1d", (4, 11), (4, 3, 4), 6, stride=3, padding=2, output_padding=1, groups=2),
    conv("conv_transpose2d", (5, 6, 7), (5, 3, 4, 4), 3, stride=2, padding=1),
    conv("conv_transpose2d", (4, 7, 5), (4, 1, 2, 3), 4, stride=(1, 2), padding=(3, 0), groups=4),
    conv("conv_transpose2d", (4, 7, 5), (4, 3, 2, 6), 6, stride=(2, 3), padding=(3, 0), output_padding=1, groups=2),
    conv("conv2d", (6, 40, 41), (12, 1, 3, 3), 12, padding=1, groups=6),
    conv("conv2d", (330, 9, 7), (330, 1, 5, 7), 330, stride=(1, 2), padding=(3, 5), dilation=(2, 1), groups=330),
    conv("conv2d", (3, 9, 11), (4, 3, 2, 2), 4, stride=2),
    # PyTorch's own gradient takes no output padding beyond the stride, which only a dilation allows.
    Case(
        "conv_transpose1d with output padding beyond the stride",
        lambda x, w, b: F.conv_transpose1d(x, w, b, padding=1, output_padding=2, dilation=3),
        lambda x, w, b: T.pad(T.conv_transpose1d(x, w, dilation=3), (-1, 1)) + b[:, None],
        [((2, 3, 6), (3, 2, 3), (2,))],
        special=False,
    ),
    pool("max_pool1d", (2, 3, 17), (4, 40), kernel_size=3, stride=2, padding=1, ceil_mode=True, return_indices=True),
    pool("avg_pool1d", (2, 3, 17), (4, 40), kernel_size=4, stride=3, padding=2, count_include_pad=False),
    pool("avg_pool2d", (2, 3, 8, 12), (5, 9, 37), kernel_size=2),
    pool("avg_pool2d", (2, 3, 9, 8), (2, 16, 33), kernel_size=3, stride=2, padding=1, ceil_mode=True),
    pool("avg_pool2d", (2, 3, 9, 8), kernel_size=(3, 2), stride=(1, 3), ceil_mode=True, count_include_pad=False),
    pool("avg_pool2d", (2, 3, 6, 8), kernel_size=(1, 4), stride=2, padding=(0, 2), divisor_override=3),
    pool("avg_pool3d", (2, 2, 5, 6, 7), kernel_size=3, stride=2, padding=1),
    both("avg_pool2d of channels-last", lambda f, x: f.avg_pool2d(channels_last(x), 3, 2, 1), [((2, 7, 9, 8),)]),
    pool("adaptive_avg_pool1d", (2, 3, 17), (3, 4), (2, 15), output_size=5),
    pool("adaptive_avg_pool2d", (2, 3, 7, 7), output_size=1),
    pool("adaptive_avg_pool2d", (2, 3, 10, 9), (2, 8, 13), output_size=(4, 3)),
    pool("adaptive_avg_pool3d", (2, 2, 5, 6, 7), output_size=(2, None, 3)),
    pool("adaptive_max_pool1d", (2, 3, 17), (3, 4), output_size=5, return_indices=True, special=False),
    pool("adaptive_max_pool2d", (2, 3, 10, 9), (2, 8, 13), output_size=(4, 3), return_indices=True, special=False),
    both("adaptive_max_pool2d values", lambda f, x: f.adaptive_max_pool2d(x, 2), [((2, 3, 5, 7),)]),
    norm(
        "batch_norm in training",
        lambda f, x, w, b: f.batch_norm(x, None, None, w, b, training=True),
        *((4, 3, 5, 6), (2, 5, 1031), (3, 2, 17, 4, 5)),
    ),
    both(
        "batch_norm of channels-last",
        lambda f, x: f.batch_norm(channels_last(x), None, None, training=True),
        [((17, 12, 13, 64),), ((3, 5, 5, 136),)],
        empty=((0, 2, 2, 3),),
    ),
    both(
        "batch_norm in evaluation",
        lambda f, x, w, b, mean, var: f.batch_norm(x, mean, var, w, b),
        [(shape, *[shape[1:2]] * 4) for shape in ((4, 3, 5, 6), (7, 33))],
        draw={4: positive},
        constants=(3, 4),
        special=False,
    ),
    norm("group_norm", lambda f, x, w, b: f.group_norm(x, 2, w, b), (3, 6, 5, 7), (2, 2, 1031), (5, 32)),
    norm(
        "group_norm with the channels last",
        lambda f, x, w, b: f.group_norm(x.mT.contiguous().mT + 3, 2, w, b),
        *[(3, 6, 35), (2, 2, 1031), (2, 40, 5)],
    ),
    both("group_norm without weights", lambda f, x: f.group_norm(x, 3), [((4, 6, 9),)], empty=((0, 6, 2),)),
    norm("instance_norm", lambda f, x, w, b: f.instance_norm(x, weight=w, bias=b), (3, 4, 5, 7), (2, 3, 130)),
]
