"""Fourier transforms, against SciPy in float64, and their gradients, against PyTorch."""

import numpy as np
import pytest
import scipy.fft
import torch

import frit
from support import assert_close, counting, has, is_sampled, to_frit

# The error is measured against the whole result's size, since every term sums all samples.
TOLERANCE = {"float32": 1e-6, "float64": 2e-15}
ALONG_ONE = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
ALONG_SEVERAL = ["fftn", "ifftn", "rfftn", "irfftn"]
# Every butterfly, one to three passes, primes, and lengths with a large prime factor.
SAMPLED_LENGTHS = [1, 2, 15, 17, 154, 1024, 2 * 3**7]
LENGTHS = [*SAMPLED_LENGTHS, *range(3, 15), 32, 34, 64, 169, 1000, 2048, 4096, 4099, 30030, 65537, 5**7, 2**17, 3 << 20]


def signal(name, shape, precision="float32"):
    random = np.random.default_rng(0)
    x = random.standard_normal(shape).astype(precision)
    return x if name.startswith(("rfft", "ihfft")) else x + 1j * random.standard_normal(shape).astype(precision)


def precisions(device):
    return [name for name in TOLERANCE if has(device, name)]


def check(name, x, view=lambda x: x, **options):
    ours = getattr(frit.fft, name)(view(frit.asarray(x)), **options).numpy()
    theirs = getattr(scipy.fft, name)(view(x).astype(np.result_type(x, np.float64)), **options)
    assert (ours.shape, ours.real.dtype, np.iscomplexobj(ours)) == (theirs.shape, x.real.dtype, np.iscomplexobj(theirs))
    error, size = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    assert error <= TOLERANCE[x.real.dtype.name] * size, (name, x.shape, options, error / size)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_every_kind_of_length(request, device, name):
    for n in SAMPLED_LENGTHS if is_sampled(device, request.config) else LENGTHS:
        for precision in precisions(device):
            for rows in [3] if is_sampled(device, request.config) else [1] if n > 5000 else [1, 37]:
                check(name, signal(name, (rows, n // 2 + 1 if name == "irfft" else n), precision), n=n)


@pytest.mark.parametrize("name", ALONG_ONE)
def test_axes_lengths_and_norms(device, name):
    x = signal(name, (6, 17, 5), precisions(device)[-1])
    for axis, n, norm in [(0, None, "ortho"), (1, 17, "forward"), (1, 6, None), (-1, 17, "backward")]:
        check(name, x, n=n, axis=axis, norm=norm)


@pytest.mark.parametrize("name", ALONG_SEVERAL)
def test_several_axes(request, device, name):
    for precision in precisions(device):
        x = signal(name, (3, 6, 5, 4), precision)
        check(name, x)
        check(name, x, s=(6, 17), axes=(3, 1), norm="ortho")
        check(name.replace("n", "2"), x, s=(3, 6))
        if not is_sampled(device, request.config):
            check(name, x, s=(1, 5), norm="forward")
            check(name, x, axes=(0, 2, 3))
            for shape in [(256, 96), (3000, 7), (2, 19, 4100)]:
                check(name, signal(name, shape, precision))


def test_long_columns_and_rows(device):
    check("fft", signal("fft", (2, 1600, 3)), axis=1)
    check("rfft", signal("rfft", (2, 20000)))


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft"])
def test_views_are_transformed_and_left_whole(device, mode, name):
    x = signal(name, (6, 9))
    for view in (lambda x: x.T, lambda x: x[1:], lambda x: x[:, 1:7], lambda x: x[::-1, ::2], lambda x: x * 2):
        check(name, x, view, n=6)
    ours = frit.asarray(x)
    frit.eval(getattr(frit.fft, name)(ours))
    np.testing.assert_array_equal(ours.numpy(), x)


def test_a_repeated_plan_follows_its_inputs(device):
    frit.set_strict(True)
    for turn in range(5):
        x = signal("rfft", (3, 34)) + turn
        with counting() as grown:
            spectrum = frit.fft.rfft(frit.asarray(x))
            assert_close(frit.fft.irfft(spectrum * spectrum), scipy.fft.irfft(scipy.fft.rfft(x.astype(float)) ** 2))
        assert turn < 2 or grown.plans_built == grown.kernels_compiled == 0
    frit.set_strict(False)


def test_a_transform_copies_nothing(device):
    x = frit.asarray(signal("fft", (3, 1024)))
    frit.eval(x)
    with counting() as grown:
        frit.eval(frit.fft.ifft(frit.fft.fft(x), norm="forward"))
    assert grown.kernels_launched == 2


def test_nan_stays_in_its_own_row(device):
    for n in (6, 17):
        x = signal("rfft", (3, n))
        x[1, 2] = np.nan
        terms = frit.fft.rfft(frit.asarray(x)).numpy()
        assert np.isnan(terms[1]).all() and np.isfinite(terms[::2]).all()
        assert not terms[::2, 0].imag.any()


@pytest.mark.parametrize("name", ALONG_ONE + ALONG_SEVERAL)
def test_gradients(request, device, name):
    cases = [{"n": 6, "norm": "ortho"}, {"n": 17}] if name in ALONG_ONE else [{"s": (3, 6)}, {"s": (6, 5)}]
    for options in cases[: 1 if is_sampled(device, request.config) else 2]:
        start = torch.tensor(signal(name, (4, 8), precisions(device)[-1]))
        ours, theirs = to_frit(start, requires_grad=True), start.to(torch.promote_types(start.dtype, torch.float64))
        results = []
        for library, x in ((frit, ours), (torch, theirs.requires_grad_())):
            y = getattr(library.fft, name)(x, **options)
            loss = library.cos(0.1 * (y.real + 2 * y.imag if y.is_complex() else y)).sum()
            (first,) = library.autograd.grad(loss, [x], create_graph=True)
            results.append((first, *library.autograd.grad((abs(first) ** 2).sum(), [x])))
        for own, expected in zip(*results, strict=True):
            assert_close(own, expected)


def test_dtypes(device):
    for dtype in (frit.bool, frit.int64, frit.bfloat16, frit.float32):
        with frit.autocast(frit.bfloat16):
            terms = frit.fft.fft(frit.ones(2, dtype=dtype))
        assert terms.dtype == frit.complex64 and terms.tolist() == [2, 0]
    assert frit.fft.irfft(frit.ones(2)).tolist() == [1, 0]


def test_empty_inputs(device):
    for name in ALONG_ONE:
        x = signal(name, (0, 6))
        assert getattr(frit.fft, name)(frit.asarray(x)).shape == getattr(np.fft, name)(x).shape
    assert frit.fft.fft(frit.zeros(0), n=2).tolist() == [0, 0]
    assert frit.fft.fftn(frit.asarray(3.0)).item() == 3


def test_helpers(device):
    for n in (1, 4, 5):
        assert_close(frit.fft.fftfreq(n, d=0.25), np.fft.fftfreq(n, 0.25))
        assert_close(frit.fft.rfftfreq(n, d=3), np.fft.rfftfreq(n, 3))
    x = signal("rfft", (4, 5))
    for name in ("fftshift", "ifftshift"):
        for axes in (None, 1):
            assert_close(getattr(frit.fft, name)(frit.asarray(x), axes=axes), getattr(np.fft, name)(x, axes))


def test_next_fast_len():
    for target in [*range(1, 300), 2_000_005, 2**29]:
        assert frit.fft.next_fast_len(target) == scipy.fft.next_fast_len(target, real=True)


def test_threads_do_not_change_the_result():
    x = frit.asarray(signal("fft", 100_003))
    results = []
    for threads in (1, 3):
        frit.set_num_threads(threads)
        results.append(frit.fft.fft(x).numpy())
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: frit.fft.fft(x, n=0), frit.ValueError, "fft: needs a length from 1"),
        (lambda x: frit.fft.fft(x, n=-1), frit.ValueError, "not -1"),
        (lambda x: frit.fft.fft(x, n=2**40), frit.ValueError, "needs a length"),
        (lambda x: frit.fft.irfft(x[:, :1]), frit.ValueError, "irfft: needs a length"),
        (lambda x: frit.fft.fft(x, axis=2), frit.AxisError, "fft"),
        (lambda x: frit.fft.fft(x, norm="unit"), frit.ValueError, "backward, ortho, forward"),
        (lambda x: frit.fft.fftn(x, axes=(0, -2)), frit.AxisError, "given twice"),
        (lambda x: frit.fft.fftn(x, s=(2,), axes=(0, 1)), frit.ValueError, "do not suit"),
        (lambda x: frit.fft.rfftn(x, axes=()), frit.AxisError, "at least one axis"),
        (lambda x: frit.fft.rfft(x * 1j), frit.DTypeError, "needs a real signal"),
        (lambda x: frit.fft.fftfreq(3, dtype=frit.int32), frit.DTypeError, "floating"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call(frit.ones(3, 4))
