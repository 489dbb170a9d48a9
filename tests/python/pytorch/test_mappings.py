"""What `op_db` does not reach: failed factorizations, far tails, fused layers and assertions."""

import copy
import math

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close
from torch.utils import _pytree as pytree

import frit
from pytorch_support import counting


def agree(function, *args, **tolerances):
    moved = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().to("frit").requires_grad_(x.requires_grad), args)
    assert_close(function(*moved), function(*args), check_device=False, equal_nan=True, **tolerances)


def with_gradient(function):
    def both(x, *rest):
        result = function(x, *rest)
        return result, torch.autograd.grad(result.sum(), x)

    return both


def test_info_names_the_first_bad_pivot(device):
    matrices = torch.diag_embed(torch.tensor([[1.0, 2, 3], [1, 0, 0], [1, 2, -1], [0, 1, 1]]))
    agree(lambda a: torch.linalg.cholesky_ex(a).info, matrices)
    agree(lambda a: torch.linalg.cholesky_ex(a).info, torch.ones(40).index_fill(0, torch.tensor([20, 35]), -1).diag())
    agree(lambda a: torch.linalg.lu_factor_ex(a).info, matrices)
    agree(lambda a: torch.linalg.inv_ex(a).info, matrices)
    agree(lambda a: torch.linalg.solve_ex(a, a).info, matrices)
    agree(torch.linalg.slogdet, matrices)


@pytest.mark.parametrize(
    "function",
    [
        torch.linalg.cholesky,
        torch.linalg.inv,
        lambda a: torch.linalg.inv_ex(a, check_errors=True),
        lambda a: torch.linalg.svd(a / 0),
    ],
)
def test_a_failed_factorization_raises_pytorchs_error(function):
    with pytest.raises(torch.linalg.LinAlgError):
        function(torch.zeros(3, 3, device="frit"))


def test_an_assertion_waits_for_nothing_and_raises_at_the_next_read(device):
    x = torch.ones(3, device="frit")
    before = frit.stats().kernels_launched
    torch._assert_async(x.sum() > 0, "positive")
    torch._assert_async(x.sum() < 0, "negative")
    torch._assert_async(x.sum() > 0, "negative")
    assert frit.stats().kernels_launched == before
    with pytest.raises(RuntimeError, match="negative"):
        x.cpu()
    assert x.tolist() == [1, 1, 1]


WIDE = torch.logspace(-6, 6, 97)
SPECIAL = {
    "i0e": torch.cat([-WIDE, WIDE]),
    "i1e": torch.cat([-WIDE, WIDE]),
    "scaled_modified_bessel_k0": WIDE,
    "scaled_modified_bessel_k1": WIDE,
    "erfcx": torch.cat([-WIDE[:52], WIDE, torch.tensor([2.99, 3.01, math.inf])]),
    "log_ndtr": torch.cat([-WIDE, WIDE[:52]]),
    "ndtri": torch.cat([torch.logspace(-37, -0.4, 99), 1 - WIDE[:44], torch.tensor([0, 0.0199, 0.0201, 1, 2])]),
}


@pytest.mark.parametrize("name", SPECIAL)
@pytest.mark.parametrize(("dtype", "rtol"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_special_functions_keep_their_digits_far_out(name, dtype, rtol):
    function, x = getattr(torch.special, name), SPECIAL[name].to(dtype)
    assert_close(function(x.to("frit")).cpu(), function(x.double()).to(dtype), rtol=rtol, atol=0, equal_nan=True)


def test_zeta_below_zero():
    s, q = (
        torch.tensor([[0.5], [1], [2], [2.5], [3], [8]]).double(),
        torch.tensor([-30.25, -2, -0.75, 0, 0.1, 1e3]).double(),
    )
    agree(torch.special.zeta, s, q)


def test_gradients_of_gamma_and_dirichlet_draws(device):
    # PyTorch's own are approximations, good to about a thousandth.
    concentration = torch.tensor([0.05, 0.5, 1, 3, 20, 500]).repeat(8, 1)
    agree(torch._standard_gamma_grad, concentration, torch._standard_gamma(concentration), rtol=5e-3, atol=1e-6)
    total = concentration.sum(1, keepdim=True).expand_as(concentration)
    agree(torch._dirichlet_grad, torch._sample_dirichlet(concentration), concentration, total, rtol=2e-2, atol=1e-6)


def test_scans_and_medians_with_ties_and_nan(device):
    x = torch.tensor([[1, 3, 3, 0, 0, 2], [2, math.nan, 5, math.nan, 1, 0], [-math.inf, -math.inf, 0, 200, -200, 1]])
    agree(lambda x: (x.cummax(1), x.cummin(1), x.logcumsumexp(1), x.median(1).values, x.nanmedian(1).values), x)
    agree(
        lambda x: (x.mode(), x.long().bincount(minlength=6), x.long().bincount(x), x.histc(4), x.histc(2, 1, 3)), x[0]
    )


def test_frexp_at_the_edges():
    agree(torch.frexp, torch.tensor([0, -0.0, 1, -0.75, 1e-42, 3e38, math.inf, math.nan]))


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_ctc_loss_with_repeats_and_empty_and_impossible_targets(zero_infinity):
    def loss(logits, targets):
        lengths = [6, 4, 3, 2], [3, 0, 3, 1]
        return functional.ctc_loss(logits.log_softmax(2), targets, *lengths, 0, "none", zero_infinity)

    agree(with_gradient(loss), torch.randn(6, 4, 5, requires_grad=True), torch.tensor([1, 1, 2, 3, 3, 4, 2]))


def test_bad_offsets_of_bags_raise():
    indices, table = torch.arange(4, device="frit"), torch.ones(4, 2, device="frit")
    with pytest.raises(RuntimeError, match="offsets"):
        functional.embedding_bag(indices, table, torch.tensor([0, 3, 2], device="frit")).cpu()


@pytest.mark.parametrize("dim", [0, 1])
def test_weight_norm(dim):
    v = torch.randn(4, 5, requires_grad=True)
    g = torch.rand_like(torch.norm_except_dim(v, 2, dim), requires_grad=True)
    agree(lambda v, g: torch.autograd.grad(torch._weight_norm(v, g, dim).sin().sum(), [v, g]), v, g)


@pytest.mark.parametrize("norm_first", [False, True])
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_the_encoders_fast_path_for_inference(norm_first):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True, norm_first=norm_first)
    encoder, x = torch.nn.TransformerEncoder(layer, 2), torch.randn(3, 5, 8)
    padding, causal = torch.arange(5) >= torch.tensor([[5], [3], [1]]), torch.ones(5, 5).triu(1) > 0

    def infer(x, padding, causal):
        # The CPU trains, and so takes the ordinary path.
        model = copy.deepcopy(encoder).to(x.device).train(x.is_cpu)
        with torch.no_grad():
            attend = model.layers[0].self_attn
            return model(x), model(x, None, padding), model(x, causal, padding), attend(x, x, x, padding)

    agree(infer, x, padding, causal)


@pytest.mark.parametrize("is_narrow", [False, True])
def test_grouped_matmul_with_an_empty_group_keeps_its_dtype(is_narrow, device):
    def product(a, b, ends):
        a, b = a.requires_grad_(), b.requires_grad_()
        with torch.autocast(a.device.type, torch.bfloat16, is_narrow and not a.is_cpu):
            result = torch._grouped_mm(a, b.mT, ends)
        return result, torch.autograd.grad(result.square().sum(), (a, b))

    ends = torch.tensor([70, 70, 75, 200], dtype=torch.int32)
    agree(product, torch.randn(200, 8), torch.randn(4, 12, 8), ends, rtol=1e-4, atol=1e-3)


SLICINGS = {
    "a loop over rows": lambda x: sum(x[t].sin() * t for t in range(6)),
    "nested, with steps": lambda x: x[1::2, -3:][:, 1][::2].exp().sum() + x[:, ::3, 1:4][2:5].cos().sum(),
    "overlapping, beside the whole": lambda x: x[:-2, 1:].sin().sum() + x.square().sum() + x[2:, :-1].tanh().sum(),
    "of a transposed view": lambda x: (
        (y := x.permute(2, 0, 1))[:2].sin().sum() + (y * y.cos()).sum() + y[3].exp().sum()
    ),
    "empty and whole": lambda x: x[4:2].sum() + x[:].sin().sum() + x[:, 9:][:, :1].sum() + x[-1, -1, -1],
    "of a sum of slices": lambda x: ((y := x[1:])[0] * y[1]).sum() + x[0].sum(),
}


@pytest.mark.parametrize("name", SLICINGS)
def test_gradients_of_slices(name):
    def twice(x):
        for _ in range(2):
            SLICINGS[name](x).sum().backward()
        first = torch.autograd.grad(SLICINGS[name](x).sum(), x, create_graph=True)[0]
        return x.grad.clone(), torch.autograd.grad(first.square().sum(), x)

    agree(twice, torch.randn(6, 7, 5, requires_grad=True), rtol=1e-4, atol=1e-4)


def test_a_loop_over_rows_makes_no_zeros():
    x = torch.ones(100, 1 << 14).to("frit").requires_grad_()
    with counting() as grown:
        sum(x[t] * t for t in range(100)).sum().backward()
        assert x.grad[:, 0].tolist() == list(range(100))
    assert grown.kernels_launched <= 110


def test_a_gradient_that_is_never_read_stays_small():
    x = torch.ones(64, 1024).to("frit").requires_grad_()
    for number in range(200):
        (loss := x[1:].sin().sum()).backward()
        loss.item()
        if number == 0:
            first = torch.frit.memory_allocated()
    assert torch.frit.memory_allocated() - first < 10 * x.nbytes
    assert_close(x.grad[:2, 0].cpu(), torch.tensor([0, 200 * 0.5403023]), rtol=1e-5, atol=0)


def test_the_margin_loss_of_one_example_has_no_axis():
    x = torch.randn(5)
    agree(lambda *args: torch.nn.functional.multi_margin_loss(*args, reduction="none"), x, torch.tensor(2))
    agree(
        lambda *args: torch.nn.functional.multilabel_margin_loss(*args, reduction="none"),
        x,
        torch.tensor([3, 0, -1, 1, 1]),
    )
