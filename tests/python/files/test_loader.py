"""The loader: order, random numbers, workers, errors and resuming."""

import gc
import itertools
import threading
import weakref

import numpy as np
import pytest

import frit
from frit.data import DataLoader, Dataset, Subset, TensorDataset
from support import run_python


class Noisy(Dataset):
    """Draws in each of frit's ways."""

    def __init__(self, size=23):
        self.size = size
        self.asked = []

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.asked.append(index)
        crop = frit.data.RandomCrop(1)(frit.arange(10_000.0).reshape(100, 100))
        return frit.concat([frit.rand(1), frit.random.normal(size=(1,)), crop[0]]), index


class Calls(Dataset):
    def __init__(self, size, function):
        self.size, self.function = size, function

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function(index)


def listed(batches):
    return [(x.tolist(), y.tolist()) for x, y in batches]


def test_batches_do_not_depend_on_the_workers(device):
    def epochs(seed=5, **options):
        loader = DataLoader(Noisy(), 4, True, seed=seed, device=device, **options)
        assert all(x.device == y.device == device for x, y in loader)
        return [listed(loader) for _ in range(2)]

    before = frit.random.Generator(0).random(2).tolist()
    first, second = expected = epochs()
    assert epochs(num_workers=1, prefetch=1) == epochs(num_workers=5) == expected != epochs(seed=6)
    assert sorted(i for _, y in first for i in y) == list(range(23)) and len(first[-1][1]) == 3
    assert len({row[0] for x, _ in first + second for row in x}) == 46
    assert frit.random.random(2).tolist() == before  # The program's own sequence has not moved.


def test_seed_follows_manual_seed():
    def epoch(seed):
        frit.manual_seed(seed)
        return listed(DataLoader(Noisy(), 8, num_workers=2))

    assert epoch(1) == epoch(1) != epoch(2)


def test_large_batches_arrive_whole_while_the_device_computes(device):
    rows = np.random.default_rng(0).random((24, 600_001), np.float32)
    dataset = TensorDataset(frit.asarray(rows, device="cpu"), frit.arange(24, device="cpu"))
    results = []
    for x, y in DataLoader(dataset, 4, True, num_workers=2, device=device):
        results.append((x * 2, y))
        frit.eval()
    for doubled, y in results:
        assert np.array_equal(doubled.numpy(), 2 * rows[y.numpy()])


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("taken", [0, 2, 6, 7])
def test_resumes_exactly_without_loading_what_is_skipped(workers, taken):
    def two_epochs(loader):
        return itertools.chain.from_iterable(loader for _ in range(2))

    whole = listed(two_epochs(DataLoader(Noisy(), 4, True, seed=2**64 - 1)))
    loader = DataLoader(Noisy(), 4, True, seed=2**64 - 1, num_workers=workers)
    list(itertools.islice(two_epochs(loader), taken))
    assert loader.state_dict().items() >= {"seed": 2**64 - 1, "epoch": taken // 6, "batch": taken % 6}.items()

    again = DataLoader(dataset := Noisy(), 4, True, num_workers=workers)
    again.load_state_dict(loader.state_dict())
    rest = listed(again)
    assert rest == whole[taken : (taken // 6 + 1) * 6]
    assert sorted(dataset.asked) == sorted(i for _, y in rest for i in y)
    with pytest.raises(frit.ValueError, match="batch 6 of 6"):
        again.load_state_dict({"seed": 0, "epoch": 0, "batch": 6})


def test_tensor_dataset_resumes_on_its_device(device):
    dataset = TensorDataset(frit.arange(10.0), frit.arange(10))
    loader, again = DataLoader(dataset, 3, True), DataLoader(dataset, 3, True, num_workers=2)
    batches = iter(loader)
    assert next(batches)[0].device == device
    again.load_state_dict(loader.state_dict())
    assert listed(again) == listed(batches)


def test_prefetch_is_bounded_and_a_break_stops_the_workers():
    loaded, ahead = [], threading.Semaphore(0)

    def load(index):
        loaded.append(index)
        ahead.release()
        return index, index

    loader = DataLoader(Calls(1000, load), 5, num_workers=4, prefetch=2)
    for _ in loader:
        for _ in range(15):
            ahead.acquire()
        assert not ahead.acquire(timeout=0.1)
        break
    assert sorted(loaded) == list(range(15))
    assert loader.state_dict()["batch"] == 1
    assert next(iter(loader))[0].tolist() == [0, 1, 2, 3, 4] and loader.state_dict()["epoch"] == 1


@pytest.mark.parametrize("workers", [0, 4])
@pytest.mark.parametrize("kind", [KeyError, KeyboardInterrupt])
def test_the_first_exception_reaches_the_caller_after_the_batches_before_it(workers, kind):
    def load(index):
        if index >= 9:
            raise kind(index)
        return index, index

    seen = []
    with pytest.raises(kind) as caught:
        for x, _ in DataLoader(Calls(40, load), 4, num_workers=workers):
            seen += x.tolist()
    assert (seen, caught.value.args, caught.traceback[-1].name) == (list(range(8)), (9,), "load")


@pytest.mark.parametrize(
    ("load", "kind", "message"),
    [
        (lambda i: (np.zeros(2 + (i == 2)), 0), frit.ShapeError, r"inputs of examples 0 and 2 .* \[2\] and \[3\]"),
        (lambda i: (0, 0.5 if i else 1), frit.DTypeError, "targets of examples 0 and 1 are int64 and float32"),
        (lambda i: (1, [2, "cat"]), frit.DTypeError, "while loading example 0 of Calls"),
        (lambda i: next(iter(())), RuntimeError, "StopIteration"),
    ],
)
def test_bad_examples_are_named(load, kind, message):
    with pytest.raises(kind, match=message):
        list(DataLoader(Calls(4, load), 4, num_workers=3))


def test_lists_subsets_and_subclasses():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * self.inputs[index], self.targets[index]

    doubled = Doubled(frit.arange(6).reshape(2, 3).T, frit.arange(3))
    assert listed(DataLoader(Subset(doubled, frit.asarray([2, 0])), 2)) == [([[4, 10], [0, 6]], [2, 0])]
    assert listed(DataLoader([([1.5], True), ([2.5], False), ([0.0], True)], 2, drop_last=True, num_workers=9)) == [
        ([[1.5], [2.5]], [True, False])
    ]
    assert listed(DataLoader([], 2, True, num_workers=2)) == []
    with pytest.raises(frit.IndexError, match="no example 3 among 3"):
        DataLoader(Subset(doubled, [3]))
    for options in ({"batch_size": 0}, {"num_workers": -1}, {"prefetch": 0}):
        with pytest.raises(frit.ValueError, match="DataLoader"):
            DataLoader(doubled, **options)


def test_a_worker_may_collect_its_own_epoch():
    dropped, collected = threading.Event(), threading.Event()

    def load(index):
        dropped.wait()
        gc.collect()
        return index, index

    dataset = Calls(100, load)
    weakref.finalize(dataset, collected.set)
    cycle = [iter(DataLoader(dataset, num_workers=2))]
    cycle.append(cycle)
    gc.disable()
    del cycle, dataset
    dropped.set()
    try:
        assert collected.wait(60)
    finally:
        gc.enable()


def test_exit_and_fork_in_mid_epoch():
    program = """
        import ctypes, os, sys, time, warnings
        import frit

        class Slow(frit.data.Dataset):
            def __len__(self):
                return 10_000
            def __getitem__(self, index):
                time.sleep(0.01)
                return frit.rand(3), index

        kept, leaked = (iter(frit.data.DataLoader(Slow(), 2, num_workers=4, prefetch=500)) for _ in range(2))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(leaked))
        next(kept)
        warnings.simplefilter("ignore")
        if os.fork() == 0:
            try:
                next(kept)
            except frit.DeviceError as error:
                print("forked" in str(error))
            sys.exit()
        print(os.wait()[1], next(kept)[1].tolist())
    """
    assert run_python(program).stdout.split("\n")[:2] == ["True", "0 [2, 3]"]


def test_shards_make_up_each_batch():
    def labels(**options):
        return [y.tolist() for _, y in DataLoader(Noisy(), 5, True, seed=3, **options)]

    first, second = (labels(num_shards=2, shard=shard) for shard in range(2))
    assert [a + b for a, b in zip(first, second, strict=True)] == labels()
    with pytest.raises(frit.ValueError, match="there is no shard 2 among 2"):
        labels(num_shards=2, shard=2)
