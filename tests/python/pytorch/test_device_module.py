"""`torch.frit`, `torch.accelerator`, generators, switches, and the life of a process."""

import copy
import functools
import importlib
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import frit
import frit.torch
from pytorch_support import assert_same, counting, mlp, seeded, step
from support import run_python


def test_there_is_one_device(device):
    assert torch.frit.get_device_name() == next(info.description for info in frit.devices() if info.device == device)
    assert torch.accelerator.current_accelerator().type == "frit" and torch.accelerator.is_available()
    assert torch.frit.device_count() == 1 and torch.get_device_module() is torch.frit
    assert torch.frit.is_bf16_supported()
    torch.frit.set_device(0)
    with torch.frit.device("frit:0"), torch.accelerator.device_index(0):
        assert torch.ones(1).frit().device == torch.device("frit", torch.frit.current_device())
    for wrong in (1, "frit:1", "cpu"):
        with pytest.raises(ValueError, match="frit"):
            torch.frit.set_device(wrong)


@pytest.mark.parametrize("event", [torch.frit.Event, torch.Event, lambda **kw: torch.Event("frit", **kw)])
def test_events_time_the_work_between_them(event):
    start, end, x = event(enable_timing=True), event(enable_timing=True), seeded(8, 8).to("frit")
    assert isinstance(start, torch.Event)
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    start.record()
    with counting() as grown:
        product = x @ x
        end.record()
    assert grown.plans_run == 1 and end.query() and start.elapsed_time(end) > 0
    del product


def test_streams_cost_no_flush():
    x, side = seeded(4).to("frit"), torch.frit.Stream()
    with counting() as grown:
        side.wait_stream(torch.frit.current_stream())
        with torch.frit.stream(side), side:
            y = x + 1
        y.record_stream(side)
        torch.frit.current_stream().wait_event(side.record_event())
    assert grown.plans_run == 0
    assert_same(y, seeded(4) + 1)


@pytest.mark.parametrize(
    "wait",
    [torch.frit.synchronize, torch.accelerator.synchronize, lambda: torch.accelerator.current_stream().synchronize()],
)
def test_synchronizing_runs_the_recorded_work(wait):
    x = seeded(4).to("frit")
    with counting() as grown:
        x += 1
        wait()
    assert grown.plans_run == 1


def draw(**options):
    return torch.randn(5, device="frit", **options).tolist()


def test_seeds_and_states_repeat_draws():
    torch.manual_seed(3)
    first, state, states, second = draw(), torch.frit.get_rng_state(), torch.frit.get_rng_state_all(), draw()
    assert first != second and torch.frit.initial_seed() == 3
    torch.frit.set_rng_state(state)
    assert draw() == second
    torch.frit.set_rng_state_all(states)
    with torch.random.fork_rng(device_type="frit"):
        draw()
    assert draw() == second
    torch.frit.manual_seed(3)
    assert draw() == first
    torch.frit.seed()
    assert draw() != first
    with pytest.raises(RuntimeError, match="get_rng_state"):
        torch.frit.set_rng_state(torch.get_rng_state())


def test_a_generator_has_a_sequence_of_its_own():
    generator, before = torch.Generator(device="frit").manual_seed(1), torch.frit.get_rng_state()
    assert generator.initial_seed() == 1
    first, state = draw(generator=generator), generator.get_state()
    twins = [generator.clone_state(), copy.deepcopy(generator), pickle.loads(pickle.dumps(generator))]
    second = draw(generator=generator)
    for twin in [*twins, torch.Generator("frit").set_state(state)]:
        assert draw(generator=twin) == second != first
    assert torch.equal(torch.frit.get_rng_state(), before)
    for any_kind in (generator, torch.Generator(), torch.default_generator):
        assert isinstance(any_kind, torch.Generator)
    assert torch.Generator().device.type == "cpu" and not isinstance(1, torch.Generator)


@pytest.mark.parametrize("module", [torch.frit, torch.accelerator])
def test_memory_statistics_count_recorded_work(module):
    size, x = 4 << 20, seeded(1 << 20).to("frit")
    module.reset_peak_memory_stats()
    before = module.memory_allocated()
    y = x + 1
    assert module.memory_allocated() == module.memory_stats()["allocated_bytes.all.current"] == before + size
    del y
    assert (module.memory_allocated(), module.max_memory_allocated()) == (before, before + size)
    assert module.memory_reserved() >= before + size
    module.empty_cache()
    assert module.memory_reserved() < before + size <= module.max_memory_reserved()
    module.reset_peak_memory_stats()
    assert module.max_memory_allocated() == before


def test_tf32_follows_pytorch():
    program = """
        import frit._core, torch
        frit._core.set_tf32 = lambda *allowed: print(*map(int, allowed), sep="", end=" ")
        torch.set_float32_matmul_precision("high")
        import frit.torch
        torch.backends.cuda.matmul.allow_tf32 = False
        with torch.backends.cudnn.flags(allow_tf32=True):
            pass
        torch.set_float32_matmul_precision("medium")
        torch.backends.cuda.matmul.fp32_precision = "ieee"
        torch.backends.cudnn.conv.fp32_precision = "tf32"
    """
    done = run_python(program)
    assert done.stdout.split() == ["10", "00", "01", "00", "10", "00", "01"], done.stderr


def test_deterministic_algorithms_get_plans_of_their_own():
    x = seeded(3, 11).to("frit")
    x.cos().sum(0).cpu()
    torch.use_deterministic_algorithms(True)
    try:
        with counting() as grown:
            x.cos().sum(0).cpu()
    finally:
        torch.use_deterministic_algorithms(False)
    assert grown.plans_built == 1


@pytest.mark.parametrize("kind", [torch.optim.AdamW, functools.partial(torch.optim.SGD, momentum=0.9)])
@pytest.mark.parametrize("options", [{"foreach": False}, {"foreach": True}, {"fused": True}])
@pytest.mark.parametrize("warm_steps", [0, 2])
def test_a_step_that_runs_out_of_memory_changes_no_tensor(kind, options, warm_steps):
    model, x, large = mlp(4, 512, 4).to("frit"), seeded(8, 4).to("frit"), seeded(8192, 4).to("frit")
    optimizer = kind(model.parameters(), **options)
    for _ in range(warm_steps):
        step(model, optimizer, x)
    twin, twin_optimizer = copy.deepcopy((model, optimizer))
    frit.set_memory_limit("cpu", torch.frit.memory_allocated() + (1 << 20))
    try:
        with pytest.raises(torch.OutOfMemoryError):
            step(model, optimizer, large)
        assert_same(model.state_dict(), twin.state_dict(), 0)
        for _ in range(2):
            assert_same(step(model, optimizer, x), step(twin, twin_optimizer, x), 1e-6)
    finally:
        frit.set_memory_limit("cpu", 0)
    assert_same(optimizer.state_dict()["state"], twin_optimizer.state_dict()["state"], 1e-6)
    assert_same(model.state_dict(), twin.state_dict(), 1e-6)


def test_reads_and_uploads_raise_pytorchs_error_for_memory():
    x = seeded(1024, 1).to("frit")
    frit.set_memory_limit("cpu", torch.frit.memory_allocated() + (1 << 20))
    try:
        for work in (lambda: (x + x.T).cpu(), lambda: (x + x.T).tolist(), lambda: seeded(1 << 20).to("frit")):
            with pytest.raises(torch.OutOfMemoryError):
                work()
    finally:
        frit.set_memory_limit("cpu", 0)
    assert_same(x + 1, seeded(1024, 1) + 1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_feed_the_device():
    data, total = seeded(12, 3), torch.zeros(3, device="frit")
    (total + 1).cpu()
    for (batch,) in DataLoader(TensorDataset(data), 4, shuffle=True, num_workers=2, pin_memory=True):
        assert batch.is_pinned()
        total += batch.to("frit", non_blocking=True).sum(0)
    assert_same(total, data.sum(0))


def test_threads_train_side_by_side():
    def train(model, place):
        optimizer, x = torch.optim.Adam(model.to(place).parameters()), seeded(8, 4).to(place)
        return [step(model, optimizer, x).item() for _ in range(20)]

    models = [mlp(4, 8 + i, 2) for i in range(4)]
    expected = [train(copy.deepcopy(model), "cpu") for model in models]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(train, models, ["frit"] * 4)), expected)


def test_an_optimizer_on_the_cpu_leaves_frit_alone():
    model, x = mlp(2, 2), seeded(4).to("frit")
    with counting() as grown:
        x += 1
        step(model, torch.optim.SGD(model.parameters()), seeded(3, 2))
    assert grown.plans_run == 0


def test_a_second_import_changes_nothing():
    importlib.reload(frit.torch)
    assert torch.ones(2, device="frit").sum().item() == 2


def test_an_old_pytorch_is_refused():
    done = run_python("""
        import sys, types
        version = type("Version", (str,), {"__lt__": lambda self, other: (2, 10) < other})("2.10.0")
        sys.modules["torch"] = types.SimpleNamespace(__version__=version)
        import frit.torch
    """)
    assert "ImportError: frit.torch needs PyTorch 2.11 or later, and this is 2.10.0" in done.stderr


def test_a_late_import_then_interrupts_then_an_exit_with_work_under_way():
    done = run_python("""
        import os, signal, threading, torch
        torch.ones(1, requires_grad=True).sum().backward()
        import frit.torch
        frit.torch.use("cpu")

        def train(steps):
            torch.autograd.set_multithreading_enabled(False)  # After so late an import, other threads need it.
            model = torch.nn.Linear(4, 4).to("frit")
            optimizer = torch.optim.Adam(model.parameters())
            for _ in range(steps):
                model(torch.ones(2, 4).to("frit")).square().mean().backward()
                optimizer.step()
            return model.weight.isfinite().all().item()

        torch.ones(1, device="frit", requires_grad=True).sum().backward()
        assert train(1)
        for trial in range(30):
            try:
                threading.Timer(0.002 + trial / 7000, os.kill, [os.getpid(), signal.SIGINT]).start()
                train(100_000)
            except KeyboardInterrupt:
                print("interrupted")
        assert train(2)
        other = threading.Thread(target=train, args=[2])
        other.start()
        other.join()
        pending = torch.ones(3, device="frit").cumsum(0)
    """)
    assert (done.returncode, done.stdout.count("interrupted"), done.stderr) == (0, 30, "")
