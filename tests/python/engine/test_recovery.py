"""Errors reach the values and threads that they belong to, and a program can go on after them."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import frit
from frit import nn
from support import assert_close, assert_equal, run_python

F = nn.functional


def test_a_bad_index_fails_its_own_results_only(device):
    table = frit.arange(3.0)
    bad, good = frit.take(table, frit.asarray([1, 9])), frit.take(table, frit.asarray([2]))
    frit.eval(bad, good)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(good.tolist).result() == [2]
    for result in (bad, bad, bad + 1):
        with pytest.raises(IndexError, match="take: index 9 is out of range for size 3"):
            result.tolist()


def test_a_bad_label_raises_in_a_loop_that_reads_nothing(device):
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3))
    optimizer, x = frit.optim.Adam(model.parameters()), frit.randn(2, 4)

    def step(label):
        optimizer.zero_grad()
        F.cross_entropy(model(x), frit.asarray([0, label])).backward()
        optimizer.step()

    before = model[0].weight.clone()
    with pytest.raises(IndexError, match="class 7 is out of range for 3 classes"):
        for _ in range(4):
            step(7)
    try:
        frit.synchronize()
    except IndexError:
        assert device.type != "cpu"  # The steps that were still under way.
    assert_equal(model[0].weight, before)
    step(1)
    assert not (model[0].weight == before).all()


def test_idle_threads_check_nothing(device):
    p = frit.full((2,), 0.5, requires_grad=True)
    loss = F.binary_cross_entropy(p + 0, frit.asarray([1.0, 1.0]))
    loss.backward()
    assert loss.item() == pytest.approx(0.693147) and p.grad.tolist() == [-1, -1]


def test_statistics_survive_a_batch_that_did_not_fit():
    done = run_python("""
        import frit
        model = frit.nn.Sequential(frit.nn.Linear(8, 512), frit.nn.BatchNorm1d(512))
        optimizer = frit.optim.SGD(model.parameters(), 0.1)
        def step(rows):
            optimizer.zero_grad()
            model(frit.randn(rows, 8)).square().mean().backward()
            optimizer.step()
        step(4)
        before = model[1].running_mean.tolist()
        frit.set_memory_limit("cpu", 16 << 20)
        try:
            step(100_000)
        except frit.OutOfMemory:
            print(model[1].running_mean.tolist() == before, model[1].num_batches_tracked.item())
        step(4)
        print(model.eval()(frit.ones(1, 8)).isfinite().all().item())
    """)
    assert done.stdout.split() == ["True", "1", "True"], done.stderr


def test_ctrl_c_does_not_wait_for_the_plan():
    # The plan would take hours, so only an interruption lets the program end.
    done = run_python("""
        import os, signal, threading, frit
        x = a = frit.eye(2048)
        for _ in range(20_000):
            x = x @ a
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            x.numpy()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
    """)
    assert (done.stdout, done.returncode) == ("interrupted\n", 0), done.stderr


def test_exit_while_a_daemon_thread_computes():
    done = run_python("""
        import threading, frit
        started = threading.Event()
        def compute():
            while (frit.ones(100, 100) @ frit.ones(100, 100)).sum().item():
                started.set()
        threading.Thread(target=compute, daemon=True).start()
        started.wait()
    """)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("rows", [220, 230, 250])
def test_exit_while_the_device_computes(device, rows):
    source = f"""
        import frit
        x = frit.ones({rows}, 256, device="{device}")
        for _ in range(2):
            x = (x @ x.T @ x).tanh()
            frit.eval(x)
    """
    done = run_python(source, os.environ | {"MESA_SHADER_CACHE_DISABLE": "1"})
    assert done.returncode == 0, done.stderr


def test_a_loader_resumes_only_in_the_same_order():
    data = frit.data.TensorDataset(frit.arange(20), frit.arange(20))
    first = frit.data.DataLoader(data, 4)
    next(iter(first))
    with pytest.raises(frit.ValueError, match="batch"):
        frit.data.DataLoader(data, 8).load_state_dict(first.state_dict())


def test_an_unseeded_process_draws_its_own_numbers():
    assert len({run_python("import frit; print(frit.rand(4).tolist())").stdout for _ in range(2)}) == 2


@pytest.mark.parametrize("launcher", [{"SLURM_STEP_NUM_TASKS": "4"}, {"RANK": "0", "WORLD_SIZE": "4"}])
def test_a_launcher_that_mpi_does_not_know_is_an_error(launcher):
    done = run_python("from frit import distributed; distributed.world()", os.environ | launcher)
    assert "the launcher has started 4 tasks" in done.stderr


def test_a_step_after_a_failed_read_is_whole(device):
    layer = nn.Embedding(3, 2)
    with pytest.raises(IndexError, match="embedding: index 5"):
        layer(frit.asarray([5])).tolist()
    expected = layer.weight - frit.asarray([[1.0], [0], [0]])
    layer(frit.asarray([0])).sum().backward()
    frit.optim.SGD(layer.parameters(), 1).step()
    assert_close(layer.weight, expected)
