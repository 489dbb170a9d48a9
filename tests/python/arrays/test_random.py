"""Seeded goodness-of-fit tests against SciPy, and what generators promise."""

import copy
import math

import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

import frit
from support import assert_close, assert_equal

COUNT = 20_000
LEVEL = 1e-4  # There are some hundreds of tests, and their seeds are fixed.
COVARIANCE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])


@pytest.fixture
def rng(device):
    return frit.random.Generator(2024)


def assert_fits(draws, distribution):
    assert stats.kstest(np.asarray(draws, float).ravel(), distribution.cdf).pvalue > LEVEL


def assert_counts_fit(draws, distribution):
    """Pearson's test, on bins that each have a fair share of the probability."""
    draws = np.asarray(draws).ravel()
    edges = np.unique(distribution.ppf(np.linspace(0.002, 0.998, 40)))
    edges = edges[distribution.cdf(edges) < 1 - 1e-9]
    shares = np.diff(distribution.cdf(edges), prepend=0, append=1)
    assert (
        stats.chisquare(np.bincount(np.searchsorted(edges, draws), minlength=len(shares)), shares * draws.size).pvalue
        > LEVEL
    )


CONTINUOUS = [
    ("random", (), stats.uniform()),
    ("uniform", (-2, 3), stats.uniform(-2, 5)),
    ("standard_normal", (), stats.norm()),
    ("normal", (1, 3), stats.norm(1, 3)),
    ("exponential", (2.5,), stats.expon(scale=2.5)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    *(("gamma", (a, 2), stats.gamma(a, scale=2)) for a in [0.1, 0.9, 1, 4.5, 1e5]),
    *(("beta", pair, stats.beta(*pair)) for pair in [(0.5, 0.5), (2, 7), (0.2, 30)]),
    *(("chisquare", (df,), stats.chi2(df)) for df in [1, 12]),
    *(("standard_t", (df,), stats.t(df)) for df in [1, 7.5]),
    ("f", (3, 11), stats.f(3, 11)),
]
DISCRETE = [
    ("integers", (-3, 14), stats.randint(-3, 14)),
    ("integers", (0, 3 << 61), stats.uniform(0, 3 << 61)),
    ("bernoulli", (0.3,), stats.bernoulli(0.3)),
    *(("poisson", (rate,), stats.poisson(rate)) for rate in [0.05, 3, 9.99, 10, 75, 1e6]),
    *(
        ("binomial", pair, stats.binom(*pair))
        for pair in [(1, 0.5), (12, 0.3), (20, 0.5), (1000, 0.995), (500, 0.4), (10**6, 0.7)]
    ),
]


@pytest.mark.parametrize(("name", "parameters", "distribution"), CONTINUOUS, ids=[str(row[:2]) for row in CONTINUOUS])
def test_continuous_distributions(rng, device, name, parameters, distribution):
    draws = getattr(rng, name)(*parameters, size=COUNT)
    assert (draws.shape, draws.dtype, draws.device) == ((COUNT,), frit.float32, device)
    assert_fits(draws, distribution)


@pytest.mark.parametrize(("name", "parameters", "distribution"), DISCRETE, ids=[str(row[:2]) for row in DISCRETE])
def test_discrete_distributions(rng, name, parameters, distribution):
    draws = getattr(rng, name)(*parameters, size=COUNT)
    assert draws.dtype == (frit.bool if name == "bernoulli" else frit.int64)
    assert_counts_fit(draws, distribution)


def test_neighbouring_normal_draws_are_independent(rng):
    x, y = rng.normal(size=(COUNT, 2)).numpy().T
    assert_fits(np.arctan2(y, x), stats.uniform(-math.pi, 2 * math.pi))
    assert_fits(x * x + y * y, stats.chi2(2))
    assert_fits(x[1:] + y[:-1], stats.norm(0, math.sqrt(2)))
    frit.manual_seed(5)
    here = frit.randn(7, 12)
    frit.manual_seed(5)
    assert_close(here, frit.randn(84, device="cpu").reshape(7, 12))


def test_parameters_broadcast(rng):
    rates, chances = [0.5, 40.0], [0.01, 0.6]
    counts = rng.poisson(frit.asarray(rates), (COUNT, 2)), rng.binomial(100, chances, (COUNT, 2))
    for i in range(2):
        assert_counts_fit(counts[0][:, i], stats.poisson(rates[i]))
        assert_counts_fit(counts[1][:, i], stats.binom(100, chances[i]))
        assert_fits(rng.gamma(rates, size=(COUNT, 2))[:, i], stats.gamma(rates[i]))


def test_double_precision():
    draws = frit.random.Generator(1).gamma(0.02, size=COUNT, dtype=frit.float64)
    assert draws.dtype == frit.float64
    assert_fits(draws, stats.gamma(0.02))


def test_multinomial(rng):
    shares = np.array([0.1, 0, 0.5, 0.15, 0.25])
    draws = rng.multinomial(60, shares * 4, COUNT // 4).numpy()
    assert_equal(frit.asarray(draws.sum(1)), np.full(COUNT // 4, 60))
    assert not draws[:, 1].any()
    for classes in [[0], [2], [4], [0, 3], [2, 4]]:
        assert_counts_fit(draws[:, classes].sum(1), stats.binom(60, shares[classes].sum()))


def test_categorical(rng):
    weights = np.array([1.0, 0, 5, 2], np.float32)
    with_replacement = rng.categorical(frit.asarray(weights), COUNT)
    without = frit.multinomial(frit.asarray(weights).expand(COUNT, 4), 3).numpy()
    for draws in [with_replacement, without[:, 0]]:
        assert_counts_fit(draws, stats.rv_discrete(values=([0, 2, 3], weights[[0, 2, 3]].astype(float) / 8)))
    assert (np.sort(without) == [0, 2, 3]).all()
    assert_counts_fit(without[without[:, 0] == 2, 1] == 3, stats.bernoulli(2 / 3))


def test_permutations(rng):
    assert_equal(frit.sort(rng.permutation(3000)), np.arange(3000))
    orders = frit.stack([rng.permutation(frit.asarray([0, 1, 2])) for _ in range(300)]).numpy()
    assert stats.chisquare(np.unique(orders @ [9, 3, 1], return_counts=True)[1], [50] * 6).pvalue > LEVEL


def test_dirichlet(rng):
    alpha = np.array([0.3, 2, 5])
    draws = rng.dirichlet(alpha, COUNT)
    assert_close(draws.sum(1), np.ones(COUNT))
    for i, a in enumerate(alpha):
        assert_fits(draws[:, i], stats.beta(a, alpha.sum() - a))


def test_multivariate_normal(rng):
    centred = rng.multivariate_normal([1, -2, 0], COVARIANCE, COUNT).numpy() - [1, -2, 0]
    assert_fits(np.einsum("ni,ij,nj->n", centred, np.linalg.inv(COVARIANCE), centred), stats.chi2(3))
    for v in [*np.eye(3), np.array([1, -1, 2])]:
        assert_fits(centred @ v, stats.norm(0, math.sqrt(v @ COVARIANCE @ v)))
    twins = rng.multivariate_normal([0, 0], [[1, 1], [1, 1]], 5)
    assert_close(twins[:, 0], twins[:, 1])


def test_wishart(rng):
    draws = rng.wishart(4.5, COVARIANCE, COUNT // 2).numpy().astype(float)
    for v in [*np.eye(3), np.array([1, -1, 2])]:
        assert_fits(v @ draws @ v / (v @ COVARIANCE @ v), stats.chi2(4.5))
    theirs = stats.wishart(4.5, COVARIANCE).rvs(COUNT // 2, random_state=0)
    assert stats.ks_2samp(np.linalg.det(draws), np.linalg.det(theirs)).pvalue > LEVEL


def test_plain_sequences_are_scipys(rng):
    assert_close(rng.sobol(256, 70, scramble=False), qmc.Sobol(70, scramble=False).random(256))
    assert_close(rng.halton(100, 12, scramble=False, skip=900), qmc.Halton(12, scramble=False).random(1000)[900:])
    assert_close(frit.sort(rng.latin_hypercube(4, 2, scramble=False), axis=0).T, [[0.125, 0.375, 0.625, 0.875]] * 2)


@pytest.mark.parametrize(
    ("name", "peer"), [("sobol", qmc.Sobol), ("halton", qmc.Halton), ("latin_hypercube", qmc.LatinHypercube)]
)
def test_scrambled_sequences_spread_as_evenly_as_scipys(rng, name, peer):
    points, other = (getattr(rng, name)(512, 4).numpy().astype(float) for _ in range(2))
    assert 0 <= points.min() < points.max() < 1
    assert np.abs(points - other).mean() > 0.05
    assert qmc.discrepancy(points) < 2 * np.mean([qmc.discrepancy(peer(4, seed=seed).random(512)) for seed in range(5)])
    assert_fits(points, stats.uniform())
    if name != "halton":
        assert (np.arange(512) == np.sort((points * 512).astype(int), axis=0).T).all()


def test_a_generator_repeats_on_every_device_and_leaves_the_others_alone(rng):
    twin, shared = copy.deepcopy(rng), frit.rand(5).tolist()
    frit.manual_seed(0)
    assert_equal(rng.integers(1000, size=99), twin.integers(1000, size=99, device="cpu"))
    assert frit.rand(5).tolist() == shared
    state, first = rng.state, rng.gamma(2, size=4).tolist()
    assert rng.gamma(2, size=4).tolist() != first
    rng.state = state
    assert rng.gamma(2, size=4).tolist() == first


def test_gradients_pass_through_location_and_scale(rng):
    scale = frit.full(5, 2.0, requires_grad=True)
    draws = rng.normal(0, scale)
    draws.sum().backward()
    assert_close(scale.grad, draws.numpy() / 2)
    with pytest.raises(frit.AutogradError, match="no gradient"):
        rng.gamma(scale)


def test_bad_parameters(rng):
    for call in [
        lambda: rng.gamma(0),
        lambda: rng.poisson(-1),
        lambda: rng.binomial(2.5, 0.5),
        lambda: rng.bernoulli(math.nan),
        lambda: rng.wishart(1, COVARIANCE),
        lambda: rng.multivariate_normal([0, 0], [[1, 2], [2, 1]]),
        lambda: rng.sobol(4, 5000),
        lambda: rng.integers(3, 3),
    ]:
        with pytest.raises(frit.ValueError):
            call()
    assert frit.isnan(rng.gamma([-1, 1])).tolist() == [True, False]
    assert rng.poisson([-1, 0]).tolist() == [-1, 0]
    assert rng.binomial([7, 7, 0], [0, 1, 0.5]).tolist() == [0, 7, 0]
