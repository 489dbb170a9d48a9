"""Samplers and random splits, also with resuming, shards and the trainer."""

import itertools
import random

import numpy as np
import pytest
import torch

import frit
from frit import data
from frit.data import BatchSampler, DataLoader, RandomSampler, TensorDataset, WeightedRandomSampler

NUMBERS = range(10)
BATCHES = [[4], [0, 9, 9], [2, 3]]


def listed(loader):
    return [batch.tolist() for batch in loader]


class Foreign(data.Sampler):
    """It draws from a generator that the loader cannot seed."""

    def __init__(self):
        self.generator = random.Random(0)

    def __len__(self):
        return 10

    def __iter__(self):
        return iter(self.generator.sample(NUMBERS, 10))


@pytest.mark.parametrize(
    "options",
    [
        lambda m: {"sampler": [7, 7, 1, 0, 3], "batch_size": 2},
        lambda m: {"sampler": np.array([7, 7, 1, 0, 3]), "batch_size": 2, "drop_last": True},
        lambda m: {"batch_sampler": BATCHES},
        lambda m: {"batch_sampler": m.BatchSampler(m.SequentialSampler(NUMBERS), 4, False)},
        lambda m: {"batch_sampler": m.BatchSampler(m.SequentialSampler(NUMBERS), 4, True)},
        lambda m: {"sampler": []},
    ],
)
def test_batches_are_pytorchs(device, options):
    expected = torch.utils.data.DataLoader(NUMBERS, **options(torch.utils.data))
    loader = DataLoader(NUMBERS, num_workers=2, **options(data))
    assert (listed(loader), len(loader)) == (listed(expected), len(expected))
    cut = DataLoader(TensorDataset(frit.arange(10), frit.arange(10)), **options(data))
    assert [x.tolist() for x, _ in cut if x.device == device] == listed(expected)


def test_random_samplers_draw_what_they_promise():
    drawn = list(RandomSampler(NUMBERS, num_samples=25))
    assert sorted(drawn[:10]) == sorted(drawn[10:20]) == list(NUMBERS) and len(set(drawn[20:])) == 5
    assert drawn[:10] != drawn[10:20]
    subset = list(data.SubsetRandomSampler(frit.arange(5, 50)))
    assert subset != sorted(subset) == list(range(5, 50))
    uniform = list(RandomSampler(range(4), True, 20_000))
    np.testing.assert_allclose(np.bincount(uniform) / 20_000, 0.25, atol=0.02)
    weighted = list(WeightedRandomSampler([0, 0.5e308, 0, 1.5e308, 0], 20_000))
    assert set(weighted) == {1, 3} and weighted.count(3) / 20_000 == pytest.approx(0.75, abs=0.02)
    sampler = WeightedRandomSampler(frit.asarray([1, 0, 2, 5]), 2, replacement=False)
    pairs = [tuple(sampler) for _ in range(4000)]
    assert set(pairs) == set(itertools.permutations([0, 2, 3], 2))
    assert pairs.count((3, 2)) / 4000 == pytest.approx(5 / 8 * 2 / 3, abs=0.04)


def weighted_loader(seed=3, **options):
    return DataLoader(NUMBERS, 4, sampler=WeightedRandomSampler(range(1, 11), 18), seed=seed, **options)


def test_a_sampler_follows_the_seed_and_resumes():
    loader = weighted_loader()
    first, second = listed(loader), listed(loader)
    assert first != second and listed(weighted_loader(4)) != first
    loader = weighted_loader(num_workers=2)
    assert listed(loader) == first
    next(iter(loader))
    again = weighted_loader(None)
    again.load_state_dict(loader.state_dict())
    assert again.state_dict() == loader.state_dict() and listed(again) == second[1:]


def test_another_order_is_not_resumed():
    loader = DataLoader(NUMBERS, 2, sampler=Foreign())
    next(iter(loader))
    state = loader.state_dict()
    for other in (loader, DataLoader(NUMBERS, 2)):
        other.load_state_dict(state)
        with pytest.raises(frit.ValueError, match="not the one that the epoch began with"):
            iter(other)


def test_shards_make_up_a_samplers_batches():
    first, second = (listed(weighted_loader(num_shards=2, shard=shard)) for shard in range(2))
    assert [a + b for a, b in zip(first, second, strict=True)] == listed(weighted_loader())
    assert listed(DataLoader(NUMBERS, batch_sampler=BATCHES, num_shards=2, shard=1)) == [[4], [9], [3]]
    with pytest.raises(frit.ValueError, match="shards would overlap"):
        iter(DataLoader(NUMBERS, 2, sampler=Foreign(), num_shards=2))


def make_trainer(seen, stop_after=None, **options):
    def loss(net, batch):
        seen.append(batch["name"])
        if len(seen) == stop_after:
            trainer.stop()
        return net(batch["x"].to(net.weight.device)).mean(), {"x": batch["x"]}

    net = frit.nn.Linear(1, 1)
    trainer = frit.Trainer(net, frit.optim.SGD(net.parameters(), 0.1), loss, **options)
    return trainer


EXAMPLES = [{"x": [float(i)], "name": str(i)} for i in NUMBERS]


def test_the_trainer_weighs_batches_of_any_structure():
    seen = []
    history = make_trainer(seen).fit(DataLoader(EXAMPLES, batch_sampler=BATCHES)).history
    assert seen == [["4"], ["0", "9", "9"], ["2", "3"]] and history[0]["x"] == pytest.approx(27 / 6)

    class Underestimated(list):
        def __len__(self):
            return 2

    loader = DataLoader(EXAMPLES, batch_sampler=Underestimated(BATCHES))
    assert len([batch["name"] for batch in loader]) == 3
    with pytest.raises(frit.ValueError, match="drawn 3 batches, but its length promises 2"):
        make_trainer(seen).fit(loader)


def test_a_checkpoint_holds_a_samplers_place(tmp_path):
    def loader(seed, kind=RandomSampler):
        return DataLoader(EXAMPLES, batch_sampler=BatchSampler(kind(EXAMPLES), 3), seed=seed)

    whole, parts, options = [], [], {"epochs": 2, "checkpoint": tmp_path / "run.safetensors"}
    make_trainer(whole, epochs=2).fit(loader(1))
    assert make_trainer(parts, stop_after=6, **options).fit(loader(1)).interrupted
    with pytest.raises(frit.ValueError, match="not the one that the epoch began with"):
        make_trainer(parts, **options).fit(loader(1, data.SequentialSampler))
    make_trainer(parts, **options).fit(loader(2))
    assert parts == whole


@pytest.mark.parametrize("lengths", [[3, 0, 20], [0.5, 0.25, 0.25], [0.7, 0.2, 0.1], [1]])
def test_random_split_has_pytorchs_sizes(lengths):
    examples = [f"example {i}" for i in range(23)]
    parts = data.random_split(examples, lengths, seed=1)
    expected = lengths if 0 in lengths else [len(part) for part in torch.utils.data.random_split(examples, lengths)]
    assert [len(part) for part in parts] == expected
    dealt = [example for part in parts for example in part]
    assert dealt != examples and sorted(dealt) == sorted(examples)


def test_random_split_repeats():
    def split(program_seed, *generator, **options):
        frit.manual_seed(program_seed)
        return data.random_split(range(50), [0.5, 0.5], *generator, **options)[0].indices

    assert split(1) == split(1) != split(2)
    assert split(1, seed=5) == split(2, seed=5) != split(1, seed=6)
    assert split(1, frit.random.Generator(5)) == split(2, frit.random.Generator(5))


class Endless(Foreign):
    def __iter__(self):
        return itertools.cycle(NUMBERS)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: DataLoader(NUMBERS, 1, True, [0]), frit.ValueError, "shuffle cannot be given too"),
        (lambda: DataLoader(NUMBERS, 2, batch_sampler=BATCHES), frit.ValueError, "batch_size, shuffle"),
        (lambda: DataLoader(NUMBERS, sampler=iter([0])), frit.DTypeError, "needs __len__"),
        (lambda: iter(DataLoader(NUMBERS, sampler=[10])), frit.IndexError, "no example 10 among 10"),
        (lambda: iter(DataLoader(NUMBERS, sampler=BATCHES)), frit.DTypeError, "a sampler yields integers"),
        (lambda: iter(DataLoader(NUMBERS, batch_sampler=[1])), frit.DTypeError, "a batch sampler lists"),
        (lambda: iter(DataLoader(NUMBERS, batch_sampler=[[1], []])), frit.ValueError, "batch 1 .* is empty"),
        (lambda: iter(DataLoader(NUMBERS, sampler=Endless())), frit.ValueError, "beyond its length of 10"),
        (lambda: RandomSampler([], num_samples=1), frit.ValueError, "from 0 examples"),
        (lambda: WeightedRandomSampler([1, float("nan")], 1), frit.ValueError, "weight of example 1"),
        (lambda: WeightedRandomSampler([0, 0], 1), frit.ValueError, "no weight is positive"),
        (lambda: WeightedRandomSampler([1, 0], 2, False), frit.ValueError, "only 1 weights"),
        (lambda: data.random_split(NUMBERS, [4, 5]), frit.ValueError, "add up to 9"),
        (lambda: data.random_split(NUMBERS, [11, -1]), frit.ValueError, "length -1"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
