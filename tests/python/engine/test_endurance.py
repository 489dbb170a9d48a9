"""What a long-lived program meets: many threads, a bad kernel cache, too little memory and many steps."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import frit
from cuda_support import HAS_COMPILER
from frit import nn
from support import cnn, is_sampled, run_python, train_step

THREADS = 8


@pytest.fixture
def scale(device, pytestconfig):
    """A software GPU does a hundredth of the steps."""
    return 100 if is_sampled(device, pytestconfig) else 1


def batch(size):
    return frit.randn(size, 1, 28, 28), frit.randint(0, 10, (size,))


def trained(state, batches):
    """Each step's loss, and the weights at the end. A batch that does not fit is left out."""
    net = cnn(nn)
    net.load_state_dict(state)
    optimizer = frit.optim.AdamW(net.parameters())
    losses = []
    for images, labels in batches:
        try:
            losses.append(train_step(nn, net, optimizer, images, labels).item())
        except frit.OutOfMemory:
            continue
    return losses, [parameter.tolist() for parameter in net.parameters()]


def test_eight_threads_get_what_one_gets(device):
    frit.set_deterministic(True)
    served = cnn(nn)
    jobs = [(cnn(nn).state_dict(), [batch(2 + job % 3) for _ in range(12)]) for job in range(THREADS)]
    frit.synchronize()

    def work(job, start=None):
        frit.set_default_device(device)
        frit.set_num_threads(1 + job % 2)
        state, batches = jobs[job]
        if start:
            start.wait()
        if job < THREADS // 2:
            return trained(state, batches)
        with frit.no_grad():
            return [served(images).tolist() for images, _ in batches]

    start = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:  # First, so that the threads also build their plans at once.
        together = list(pool.map(work, range(THREADS), [start] * THREADS))
    assert together == [work(job) for job in range(THREADS)]


def test_training_goes_on_after_running_out_of_memory_at_any_point(device):
    frit.set_deterministic(True)
    state, small, large = cnn(nn).state_dict(), [batch(2) for _ in range(3)], batch(256)
    expected = trained(state, small)
    frit.synchronize()
    for room in (1 << 20, 2 << 20, 3 << 20, 4 << 20):
        frit.set_memory_limit(device, frit.stats().bytes_in_use + room)
        try:
            assert trained(state, [small[0], large, small[1], large, small[2]]) == expected
        finally:
            frit.set_memory_limit(device, 0)


def test_100_000_steps_leave_memory_flat(device, scale):
    done = run_python(f"""
        import json, os, frit
        from frit import nn

        frit.set_default_device("{device}")
        net = nn.Sequential(nn.Linear(8, 16), nn.Dropout(0.1), nn.Tanh(), nn.Linear(16, 3))
        optimizer = frit.optim.AdamW(net.parameters())

        def memory_after(steps):
            for step in range(steps):
                optimizer.param_groups[0]["lr"] = 1 / (1000 + step)
                optimizer.zero_grad()
                x = frit.randn(4 + step % 3, 8)
                loss = nn.functional.cross_entropy(net(x), x[:, :3].argmax(1))
                loss.backward()
                optimizer.step()
                if step % 100 == 0:
                    assert loss.item() >= 0
            frit.synchronize()
            with open("/proc/self/statm") as file:
                resident = int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            # A step that a GPU had not finished in time keeps one block, which is otherwise cached.
            return resident, frit.stats().bytes_in_use + frit.stats().cached_bytes, frit.stats().plans_built

        print(json.dumps([memory_after({30_000 // scale}), memory_after({102_000 // scale})]))
    """)
    assert done.returncode == 0, done.stderr
    (resident_before, *before), (resident_after, *after) = json.loads(done.stdout)
    assert after == before
    assert resident_after - resident_before < 1 << 20


def use_cache(folder):
    """Runs kernels whose CUDA code goes through the cache, and returns how many that process had to compile."""
    script = """
        import frit
        x = frit.arange(6.0, device=frit.best_device())
        assert [(x * 2).tolist(), (x + 1).sum().item(), x.cumsum(0).max().item()] == [[0, 2, 4, 6, 8, 10], 21, 15]
        print(frit.stats().kernels_compiled)
    """
    done = run_python(script, os.environ | {"FRIT_CUDA_PRECOMPILE": "90", "FRIT_KERNEL_CACHE": str(folder)})
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


@pytest.fixture
def filled(tmp_path):
    """A cache, and the counts of a run that finds nothing in it and of one that finds everything."""
    if not HAS_COMPILER:
        pytest.skip("NVRTC is not installed")
    cold, warm = use_cache(tmp_path), use_cache(tmp_path)
    assert cold > warm
    return tmp_path, cold, warm


@pytest.mark.may_skip
@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: bytes(len(old))])
def test_a_damaged_cache_is_mended(filled, damage):
    folder, cold, warm = filled
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [use_cache(folder), use_cache(folder)] == [cold, warm]


@pytest.mark.may_skip
def test_a_cache_that_cannot_be_written_only_costs_time(filled):
    folder, cold, warm = filled
    entries = list(folder.iterdir())
    folder.chmod(0o555)
    assert use_cache(folder) == warm
    folder.chmod(0o755)
    # Modes do not stop root, but these do.
    assert use_cache(entries[0] / "below a file") == cold
    for entry in entries:
        entry.unlink()
        (entry / "in the way").mkdir(parents=True)
    assert [use_cache(folder), use_cache(folder)] == [cold, cold]
    assert sorted(folder.iterdir()) == sorted(entries)


@pytest.mark.may_skip
def test_processes_fill_one_cache_at_once(filled):
    folder, _, warm = filled
    names = {entry.name for entry in folder.iterdir()}
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(use_cache, [folder / "shared"] * 3))
    assert {entry.name for entry in (folder / "shared").iterdir()} == names
    assert use_cache(folder / "shared") == warm
