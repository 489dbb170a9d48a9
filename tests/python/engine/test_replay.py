"""Plans that repeat: replay is never stale, updates are batched, and kernels can be profiled."""

import json

import numpy as np
import pytest

import frit
from frit.nn import functional as F
from support import assert_close, assert_equal, counting, run_python, values


def network():
    frit.manual_seed(1)
    nn = frit.nn
    return nn.ModuleList(
        [nn.Conv2d(2, 4, 3), nn.Linear(16, 16), nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)]
    )


def run_schedule(data, schedule):
    """Trains, and returns every step's loss and output, unread until the end, and the last weights."""
    net = network()
    optimizer = frit.optim.SGD(net.parameters(), momentum=0.9)
    held = []
    for start, batch, rate, branch in schedule:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        # A view moves within one buffer, and a copy brings a new one.
        images = data[start : start + batch] if start % 2 else frit.asarray(values(data)[start : start + batch])
        x = net[1](net[0](images).flatten(2))
        output = net[2](x.tanh() if branch else x * rate)
        loss = F.cross_entropy(output.mean(1), frit.arange(batch))
        loss.backward()
        held += [loss.detach(), output.detach()]
        optimizer.step()
    return [*held, *net.parameters()]


def test_replay_is_never_stale(device):
    data = frit.randn(40, 2, 6, 6)
    usual = [(i, 4, 0.05 / (1 + i % 3), True) for i in range(12)]
    schedule = [*usual, (3, 6, 0.01, True), (5, 4, 0.01, False), *usual[:4], *[(i, 6, 0.1, False) for i in range(6)]]
    with counting() as grown:
        replayed = run_schedule(data, schedule)
    assert grown.graph_replays > 0 or device.type not in ("cuda", "vulkan")
    frit.set_eager(True)
    for actual, expected in zip(replayed, run_schedule(data, schedule), strict=True):
        np.testing.assert_allclose(values(actual), values(expected), atol=2e-4)


@pytest.mark.parametrize("dtype", [frit.float32, frit.bfloat16])
def test_tuned_kernels_agree_with_the_first(device, dtype):
    channels = 64 if device.type == "cuda" else 4
    x, w = frit.randn(8, channels, 28, 28, dtype=dtype), frit.randn(channels, channels, 3, 3, dtype=dtype)
    frit.eval(x, w)

    def run():
        images, filters = x.detach().requires_grad_(), w.detach().requires_grad_()
        output = F.conv2d(images, filters, padding=1)
        output.backward(x)
        results = [output.detach(), images.grad, filters.grad, x.flatten(1) @ x.flatten(1).T]
        frit.eval()
        return results

    first, *_, last = (run() for _ in range(4))
    for tuned, untuned in zip(last, first, strict=True):
        assert_close(tuned, values(untuned))


def test_a_plan_that_comes_seldom_agrees_once_it_is_tuned(device):
    x, w = frit.randn(96, 64), frit.randn(64, 64)
    frit.eval(x, w)
    expected = np.tanh(values(x).astype(np.float64) @ values(w) / 8) @ values(w)
    for turn in range(36):
        for rows in range(80, 96 if turn < 2 else 81):
            assert_close((x[:rows] @ w / 8).tanh() @ w, expected[:rows])


def test_plans_that_queue_up_keep_their_order(device):
    """A busy GPU is given several at once. Scalars change, uploads and reads come between, and buffers are freed."""
    state, busy = frit.zeros(1000, dtype=frit.int32), frit.randn(256, 256)
    expected, read = np.zeros(1000, np.int32), []
    for i in range(300):
        if i % 50 == 0:
            frit.eval(busy @ busy)
        added = np.arange(1000, dtype=np.int32) * i if i % 37 == 0 else i // 20
        state = (state * 3 + (added if isinstance(added, int) else frit.asarray(added))) % 1009
        expected = (expected * 3 + added) % 1009
        frit.eval(state)
        if i % 71 == 0:
            frit.release_cached_memory()
        if i % 97 == 0:
            read.append((values(state).copy(), expected))
    for actual, wanted in [*read, (values(state), expected)]:
        np.testing.assert_array_equal(actual, wanted)


def test_kernels_that_look_alike_are_told_apart(device):
    """A kernel is generated once for all launches that differ only in their buffers and scalars."""
    a, b = frit.randn(40, 40), frit.randn(40, 40)
    frit.eval(a, b)
    x, y = values(a).astype(np.float64), values(b).astype(np.float64)
    for work in (
        lambda p, q: (p * 2 - q * 3) @ p,
        lambda p, q: (q * 3 - p * 2) @ q,
        lambda p, q: (p * 2 - p * 3) @ p,
        lambda p, q: ((p + q) * 2 - q * 3) @ (p * 5 - q * 7),
        lambda p, q: (p[4:12] * 2 - q[8:16] * 3) @ p,
        lambda p, q: (q[8:16] * 2 - p[20:28] * 3) @ q.T,
        lambda p, q: (p.T * 2 - q * 3) @ p,
    ):
        assert_close(work(a, b), work(x, y))


def test_dropout_masks_differ_between_replays(device):
    x, weight = frit.ones(16, 64), frit.eye(64, 64)
    frit.eval(x, weight)
    masks = []
    with counting() as grown:
        for _ in range(8):
            masks.append(values(F.dropout(F.dropout(x @ weight) @ weight) @ weight).tobytes())
    assert len(set(masks)) == 8 and grown.plans_built == 1
    assert grown.graph_replays > 0 or device.type == "cpu"


def test_many_parameters_are_updated_in_one_launch(device):
    shapes = [(8 * (i + 1), 4) for i in range(40)] + [(300, 400)]
    params = [frit.nn.Parameter(frit.full(shape, float(i))) for i, shape in enumerate(shapes)]
    optimizer = frit.optim.SGD(params, lr=0.5, momentum=0.5)
    for _ in range(2):
        for i, p in enumerate(params):
            p.grad = frit.full(p.shape, 2.0 * i)
        with counting() as grown:
            optimizer.step()
    assert grown.kernels_launched == 2 and grown.allocations <= 3  # The other kernel counts the step.
    for i, p in enumerate(params):
        assert_equal(p, np.full(p.shape, -1.5 * i))


def test_batched_reductions_keep_their_partial_sums_apart(device):
    tensors = [frit.rand(200_000 + 8 * i) for i in range(4)]
    with counting() as grown:
        sums = [x.sum() for x in tensors]
        frit.eval()
    assert grown.kernels_launched == 1
    for total, x in zip(sums, tensors, strict=True):
        assert_close(total, values(x).sum(dtype=np.float64))


def test_profile_has_a_table_and_a_trace(device, tmp_path):
    x = frit.randn(64, 67)
    with frit.profile() as profile:
        for _ in range(3):
            result = (x @ x.T).softmax(0)
            frit.eval(result)
        with pytest.raises(frit.ValueError, match="already"), frit.profile():
            pass
    assert_close(result.sum(0), np.ones(64))
    kernels = {kernel.name: kernel for kernel in profile.kernels()}
    assert kernels.keys() == {"matmul [64, 67, 64]", "softmax [64, 64]"}
    assert all(kernel.calls == 3 and kernel.seconds > 0 and kernel.device == device for kernel in kernels.values())
    assert len(profile.table().splitlines()) == 4 and "matmul" in str(profile)
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X" and event["name"] in kernels]
    assert len(spans) == 6 and all(span["dur"] > 0 and span["ts"] >= 0 for span in spans)
    assert {event["args"]["name"] for event in events if event["ph"] == "M"} == {"host", str(device)}
    with pytest.raises(frit.FileError):
        profile.save_trace(tmp_path / "nowhere" / "trace.json")


def test_cached_memory_is_counted_and_released(device):
    frit.eval(frit.ones(1 << 20))
    before = frit.stats().cached_bytes
    frit.release_cached_memory()
    assert before - frit.stats().cached_bytes >= 4 << 20


def test_changing_sizes_stop_asking_the_device_for_memory(device):
    done = run_python(f"""
        import frit

        def cycle():
            before = frit.stats().device_allocations
            for size in range(1 << 20, 4 << 20, 1 << 17):
                tensors = [frit.full((size,), i, dtype=frit.int32, device="{device}") for i in range(4)]
                frit.eval(*tensors)
                assert frit.stats().bytes_in_use <= 4 * 4 * size * 9 // 8
                assert [(x.min().item(), x.max().item()) for x in tensors] == [(i, i) for i in range(4)]
                del tensors
            return frit.stats().device_allocations - before

        counts = [cycle() for _ in range(4)]
        frit.release_cached_memory()
        print(counts[-1], frit.stats().cached_bytes)
    """)
    assert done.stdout.split() == ["0", "0"], done.stderr
