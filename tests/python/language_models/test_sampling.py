"""Sampling on the device, against transformers' filters."""

import itertools
from typing import NamedTuple

import frit_internals
import numpy as np
import pytest
import torch
from scipy import stats
from transformers import MinPLogitsWarper, TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

import frit
from cuda_support import compiles
from frit._tensor import wrap


class Sampling(NamedTuple):
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int = 7
    counter: int = 0


FILTERS = [
    Sampling(),
    Sampling(0.7, top_k=20),
    Sampling(top_p=0.95),
    Sampling(1.5, top_p=0.3),
    Sampling(min_p=0.05),
    Sampling(0.8, top_k=40, top_p=0.8),
    Sampling(2.0, top_k=900, top_p=0.9, min_p=0.2),
    Sampling(300.0, top_k=30, top_p=0.6),
]


def lazily(logits, settings):
    return wrap(frit_internals.sample_tokens(logits._value, frit_internals.pack_sampling(settings, logits.device)))


def sample(logits, settings, dtype=frit.float32):
    rows = frit.asarray(np.asarray(logits, np.float32)).to(dtype)
    return lazily(rows.expand(len(settings), -1), settings).numpy()


def probabilities(logits, row):
    """What transformers samples from. Its top-p cuts through equal logits, where frit keeps them all."""
    filters = [TemperatureLogitsWarper(row.temperature)]
    filters += [TopKLogitsWarper(row.top_k)] if row.top_k else []
    filters += [TopPLogitsWarper(row.top_p), MinPLogitsWarper(row.min_p)]
    scores = logits = torch.tensor(logits, dtype=torch.float64)[None]
    for warp in filters:
        scores = warp(None, scores)
    kept = logits >= logits[scores.isfinite()].min()
    return torch.where(kept, logits / row.temperature, -torch.inf).softmax(-1)[0].numpy()


def split_mix(state, steps):
    bits = np.atleast_1d(np.uint64(state)) + (np.atleast_1d(np.uint64(steps)) + 1) * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def mixed(bits):
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def exponentials(tokens, seed, counters):
    key = split_mix(split_mix(seed, 0), counters)
    bits = mixed(mixed(np.uint32(tokens) ^ key.astype(np.uint32)) + (key >> 32).astype(np.uint32))
    return -np.log1p(-(bits + 0.5) / 2**32)


def winner(shares, row):
    return np.argmax(shares / exponentials(np.arange(len(shares)), row.seed, row.counter))


@pytest.mark.parametrize(
    ("size", "spread", "dtype"),
    [
        (5003, 0.9, "float32"),
        (5003, 3, "bfloat16"),
        pytest.param(128256, 0.9, "float32", marks=pytest.mark.sweep),
        pytest.param(151936, 0.9, "bfloat16", marks=pytest.mark.sweep),
        pytest.param(262144, 3, "float16", marks=pytest.mark.sweep),
    ],
)
def test_filters_keep_exactly_the_tokens_of_transformers(device, size, spread, dtype):
    logits = (torch.randn(size) * spread).to(getattr(torch, dtype)).float().numpy()
    logits[::17] = -np.inf
    order = np.argsort(-logits, kind="stable")
    settings, expected, edges_won = [], [], 0
    for row in FILTERS:
        shares = probabilities(logits, row)
        kept = np.count_nonzero(shares)
        # The counters that are luckiest for the last token kept and for the first one dropped, and two others.
        lucky = [exponentials(token, row.seed, np.arange(400_000)).argmin() for token in order[kept - 1 : kept + 1]]
        draws = [row._replace(counter=int(counter)) for counter in [*lucky, 1, 2]]
        settings += draws
        expected += [winner(shares, draw) for draw in draws]
        edges_won += expected[-4] == order[kept - 1]
    assert edges_won >= len(FILTERS) - 2
    assert sample(logits, settings, getattr(frit, dtype)).tolist() == expected
    assert sample(logits, settings[8:9], getattr(frit, dtype)).tolist() == expected[8:9]


@pytest.mark.parametrize("varied", ["seed", "counter"])
@pytest.mark.parametrize("row", FILTERS, ids=range(len(FILTERS)))
def test_tokens_fit_the_distribution_of_transformers(row, varied):
    logits = torch.randn(200).numpy() * 1.5
    tokens = sample(logits, [row._replace(**{varied: i}) for i in range(20_000)])
    counts, shares = np.bincount(tokens, minlength=len(logits)), probabilities(logits, row)
    assert not counts[shares == 0].any()
    assert stats.chisquare(counts[shares > 0], shares[shares > 0] * len(tokens)).pvalue > 1e-4


@pytest.mark.parametrize("draws", [6, pytest.param(100, marks=pytest.mark.sweep)])
def test_ties_and_extreme_settings(device, draws):
    logits = torch.randint(-3, 4, (150,)).numpy() * np.float32(0.37)
    logits[:4] = -0.0, -3e38, -np.inf, -1e9
    choices = itertools.product([1e-30, 1.0, 1e4], [0, 1, 30, 149, 10**12], [0.0, 0.7, 1.0], [0.0, 1.0])
    settings = [Sampling(*choice, counter=i * draws + j) for i, choice in enumerate(choices) for j in range(draws)]
    shares = {row[:4]: probabilities(logits, row) for row in settings[::draws]}
    assert sample(logits, settings).tolist() == [winner(shares[row[:4]], row) for row in settings]


def test_greedy_rows_and_rows_that_are_not_finite(device):
    logits = np.tile(-np.abs(torch.randn(5003).numpy()) - 1, (7, 1))
    logits[0, [4999, 2500, 2501]] = 3
    logits[1, [10, 4000]] = -0.0, 0.0
    logits[2, 5002] = -0.5
    logits[3, 4100], logits[4, 17], logits[5], logits[6, 5002] = np.nan, np.inf, -np.inf, -np.nan
    assert sample(logits, [Sampling(0.0, 5, 0.5)] * 7).tolist() == [2500, 10, 5002, -1, -1, -1, -1]
    plans = frit.stats().plans_built
    assert sample(logits, [Sampling(top_p=0.5)] * 7).tolist()[3:] == [-1] * 4
    assert frit.stats().plans_built == plans
    assert sample([2.0], [Sampling(top_p=0.5, top_k=3)]).tolist() == [0]


@pytest.mark.parametrize("row", [Sampling(-1.0), Sampling(np.nan), Sampling(top_k=-1), Sampling(min_p=2.0)])
def test_bad_settings_are_refused(row):
    with pytest.raises(ValueError, match="must be 0 or more"):
        sample([0.0], [row])


def test_sampling_kernels_compile_for_cuda():
    compiles(lambda: [lazily(frit.zeros(2, 3000), [Sampling()] * 2)])
