"""The promises of docs/tensors/semantics.md, in its order."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import frit
from frit import nn
from frit.nn import functional as F
from support import assert_equal, cnn, counting, dtype_name, run_python, train_step


def test_a_write_reaches_views_but_not_clones(device):
    x = frit.zeros(2, 3)
    row, other = x[0], x.clone()
    x[0][1] = 5
    x[1] += 2
    x += 1
    assert (x.tolist(), row.tolist(), other.sum().item()) == ([[1, 6, 1], [3, 3, 3]], [1, 6, 1], 0)


def test_a_write_to_a_leaf_needs_no_grad_and_spares_saved_values(device):
    x = frit.asarray([3.0], requires_grad=True)
    y = x * x
    with pytest.raises(frit.AutogradError, match="no_grad"):
        x += 1
    with frit.no_grad():
        x += 1
    y.backward()
    assert (x.is_leaf, x.item(), x.grad.item()) == (True, 4, 6)


@pytest.mark.parametrize("make", [nn.Parameter, lambda x: x.requires_grad_()])
def test_grad_and_data_write_through(make):
    x = make(frit.ones(2))
    x.grad = frit.ones(2)
    x.grad *= 3
    x.grad[0] = 1
    x.data -= x.grad
    x.data.mul_(2)
    assert (x.tolist(), x.grad.tolist(), x.requires_grad) == ([0, -4], [1, 3], True)


def test_operations_take_a_parameter_when_called(device):
    weight = nn.Parameter(frit.ones(2))
    doubled = weight * 2
    with frit.no_grad():
        weight.copy_(frit.zeros(2, device="cpu"))
    assert (doubled.tolist(), weight.tolist()) == ([2, 2], [0, 0])


def test_outside_memory_is_copied_and_exports_never_change(device):
    array = np.arange(4, dtype=np.float32)
    x = frit.asarray(array)
    array[:] = 9
    exported = x.numpy()
    x += 1
    frit.eval(x)
    assert (exported.tolist(), exported.flags.writeable, x.tolist()) == ([0, 1, 2, 3], False, [1, 2, 3, 4])


def test_arrays_as_people_have_them():
    array = np.arange(6).reshape(2, 3)
    for variant in [
        array.T,
        array[:, ::-1],
        array.astype(">i4"),
        np.asfortranarray(array),
        torch.tensor(array),
        array[0, 1],
    ]:
        assert_equal(frit.asarray(variant), np.asarray(variant))
    assert_equal(frit.asarray(array.astype(np.int16), dtype=frit.float32), array)


def test_work_waits_until_it_is_read(device):
    x = frit.asarray([1.0])
    with counting() as grown:
        y = frit.exp(x) + 1
    assert grown.kernels_launched == 0
    frit.set_eager(True)
    with counting() as grown:
        y = frit.exp(y) + 1
    assert grown.plans_run == 2


BAD_CALLS = [
    (
        lambda: frit.zeros(32, 784) @ frit.zeros(128, 10),
        frit.ShapeError,
        r"matmul: inner sizes differ: \[32, 784\] and \[128, 10\]",
    ),
    (lambda: frit.zeros(2, 3) + frit.zeros(4), frit.ShapeError, r"add: shapes \[2, 3\] and \[4\]"),
    (lambda: frit.zeros(2).sum(1), frit.ShapeError, "sum: axis 1 is out of range"),
    (lambda: frit.zeros(2).sum((0, -1)), frit.ShapeError, "twice"),
    (lambda: frit.zeros(-1), frit.ShapeError, "negative"),
    (lambda: frit.zeros(2**40, 2**40), frit.ShapeError, "more than"),
    (lambda: frit.zeros([1] * 33), frit.ShapeError, "33 dimensions"),
    (lambda: frit.zeros(6).reshape(4, -1), frit.ShapeError, "reshape"),
    (lambda: frit.zeros(0).max(), frit.ShapeError, "empty"),
    (lambda: frit.zeros(2, 3).permute(0, 0), frit.ShapeError, "once"),
    (lambda: frit.zeros(2).item(), frit.ShapeError, "1 element"),
    (lambda: frit.zeros(2)[2], IndexError, "out of range"),
    (lambda: frit.zeros(2)[[0.5]], frit.IndexError, "index"),
    (lambda: frit.concat([frit.zeros(2, 3), frit.zeros(2, 4)]), frit.ShapeError, "concat"),
    (lambda: frit.zeros(2).gather(0, frit.zeros(1)), frit.DTypeError, "integers"),
    (lambda: frit.zeros(2) & 1, frit.DTypeError, "integers"),
    (lambda: frit.arange(2).div_(2), frit.DTypeError, "does not fit"),
    (lambda: frit.zeros(2, dtype=frit.uint8) + 300, frit.ValueError, "300 does not fit uint8"),
    (lambda: frit.arange(2).requires_grad_(), frit.DTypeError, "floating"),
    (lambda: frit.arange(0, 1, 0), frit.ValueError, "arange"),
    (lambda: frit.asarray([[1], [1, 2]]), frit.ShapeError, "rectangular"),
    (lambda: frit.asarray("text"), frit.DTypeError, "numbers"),
    (lambda: frit.exp([1.0]), frit.DTypeError, "asarray"),
    (lambda: frit.zeros(2).backward(), frit.AutogradError, "requires a gradient"),
    (lambda: frit.zeros(2, requires_grad=True).backward(), frit.ShapeError, "seed"),
    (lambda: frit.zeros(2).std(), frit.ValueError, "correction=1"),
    (lambda: frit.zeros(2).max(0), frit.ValueError, "frit.max"),
    (lambda: F.conv2d(frit.zeros(1, 3, 8, 8), frit.zeros(4, 2, 3, 3)), frit.ShapeError, "3 channels"),
    (lambda: F.conv2d(frit.zeros(1, 1, 2, 2), frit.zeros(1, 1, 3, 3)), frit.ShapeError, "does not fit"),
    (lambda: F.conv2d(frit.zeros(1, 1, 4, 4), frit.zeros(1, 1, 3, 3), stride=0), frit.ValueError, "stride 0"),
    (lambda: F.max_pool2d(frit.zeros(1, 4, 4), 2, padding=2), frit.ValueError, "half"),
    (lambda: F.mse_loss(frit.zeros(3, 1), frit.zeros(3)), frit.ShapeError, "differ"),
    (lambda: F.cross_entropy(frit.zeros(3, 2), frit.zeros(3)), frit.DTypeError, "integers"),
    (lambda: frit.optim.Adam([nn.Parameter(frit.zeros(1))], betas=(0.9, 1)), frit.ValueError, "beta2"),
    (lambda: frit.zeros(1, device="gpu"), frit.DeviceError, "unknown device 'gpu'"),
    (lambda: frit.zeros(1, device="vulkan:99"), frit.DeviceError, "no device vulkan:99"),
    (lambda: frit.zeros(1, device="webgpu:99"), frit.DeviceError, "no device webgpu:99"),
    (lambda: frit.zeros(1, device="cuda:99"), frit.DeviceError, "not available|no device"),
    (lambda: frit.zeros(2, device="webgpu") + frit.zeros(2), frit.DeviceError, "webgpu:0 and cpu"),
    (lambda: frit.zeros(2, device="webgpu").double(), frit.DTypeError, "no float64"),
    (lambda: frit.asarray(np.zeros(2), device="webgpu"), frit.DTypeError, "no float64"),
]


@pytest.mark.parametrize(("call", "kind", "message"), BAD_CALLS, ids=[row[2] for row in BAD_CALLS])
def test_errors_come_from_the_call(call, kind, message):
    with pytest.raises(kind, match=message) as raised:
        call()
    assert isinstance(raised.value, frit.Error)


def trainer():
    net = cnn(nn)
    optimizer = frit.optim.AdamW(net.parameters())
    return (
        net,
        optimizer,
        lambda batch, classes=10: train_step(
            nn, net, optimizer, frit.randn(batch, 1, 28, 28), frit.arange(batch) % 2 * (classes - 1)
        ),
    )


def snapshot(net, optimizer):
    tensors = [*net.parameters(), *(value for state in optimizer.state.values() for value in state.values())]
    return [tensor.numpy().tobytes() for tensor in tensors]


def test_out_of_memory_leaves_the_step_undone(device):
    net, optimizer, step = trainer()
    step(4)
    before = snapshot(net, optimizer)
    frit.set_memory_limit(device, frit.stats().bytes_in_use + (4 << 20))
    try:
        with pytest.raises(frit.OutOfMemory, match=str(device)):
            step(2048)
        assert snapshot(net, optimizer) == before
        assert step(4).item() > 0 and snapshot(net, optimizer) != before
    finally:
        frit.set_memory_limit(device, 0)


def test_an_impossible_tensor_does_not_stop_other_work(device):
    huge = frit.rand(2**20, 2**20)
    assert (frit.ones(1) + 1).item() == 2
    with pytest.raises(frit.OutOfMemory):
        huge.numpy()


@pytest.mark.parametrize("index", [2, -3, 2**40])
def test_bad_index_is_raised_once_at_the_next_read(device, index):
    picked = frit.ones(2).gather(0, frit.asarray([index]))
    with pytest.raises(frit.IndexError, match="out of range"):
        picked.numpy()
    assert frit.ones(1).item() == 1


def test_bad_label_raises_and_changes_nothing(device):
    net, optimizer, step = trainer()
    step(4)
    before = snapshot(net, optimizer)
    with pytest.raises(frit.IndexError, match="class 10 is out of range"):
        step(4, classes=11)
        frit.synchronize()
    assert snapshot(net, optimizer) == before


@pytest.mark.parametrize("kind", ["vulkan", "webgpu"])
def test_no_adapter_is_an_error_with_its_reason(kind):
    hidden = {"VK_DRIVER_FILES": os.devnull, "VK_ICD_FILENAMES": os.devnull, "CUDA_VISIBLE_DEVICES": ""}
    script = f"import frit; print(frit.best_device(), frit.ones(1).item()); frit.ones(1, device='{kind}')"
    done = run_python(script, os.environ | hidden)
    assert done.stdout == "cpu 1.0\n" and f"DeviceError: {kind}:0 is not available: no Vulkan" in done.stderr


def test_promotion_follows_pytorch():
    # PyTorch promotes neither the wider unsigned integers nor 8-bit floats.
    shared = [dtype for dtype in frit.DType if not dtype.name.startswith(("uint1", "uint3", "uint6", "float8"))]
    for a in shared:
        ours, theirs = frit.ones(1, dtype=a), torch.ones(1, dtype=getattr(torch, a.name))
        for b in shared:
            assert (ours * frit.ones(1, dtype=b)).dtype.name == dtype_name(
                theirs * torch.ones(1, dtype=getattr(torch, b.name))
            )
        for number in (True, 2, 2.5):
            assert (ours * number).dtype.name == dtype_name(theirs * number)
    assert [frit.asarray(data).dtype for data in ([1.5], [1], True)] == [frit.float32, frit.int64, frit.bool]
    assert (frit.asarray([0.1], dtype=frit.float16) == 0.1).item() and (frit.ones(1, dtype=frit.uint8) < 300).item()


def test_deterministic_runs_repeat_wherever_flushes_fall(device):
    def run(eager, threads):
        frit.manual_seed(3)
        frit.set_eager(eager)
        frit.set_num_threads(threads)
        net, optimizer, step = trainer()
        x = frit.randn(70, 3001)
        sums = [(x * x + x).sum(), F.softmax(x.T * 3 + x.T, 0).mean(1)]
        return [tensor.numpy().tobytes() for tensor in [step(6), step(6), *sums]], snapshot(net, optimizer)

    frit.set_deterministic(True)
    assert run(False, 2) == run(True, 2) == run(False, 2)


def test_modes_belong_to_their_thread(device):
    frit.set_num_threads(7)
    with frit.no_grad(), ThreadPoolExecutor(1) as pool:
        seen = pool.submit(lambda: (frit.is_grad_enabled(), str(frit.default_device()), frit.num_threads() != 7))
        assert seen.result() == (True, "cpu", True)


def test_threads_share_pending_tensors(device):
    for _ in range(10):
        shared = frit.exp(frit.zeros(20_000)) * 3
        start = threading.Barrier(4)

        def use(i, shared=shared, start=start):
            start.wait()
            return (shared + i).sum().item()

        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(use, range(4))) == [20_000 * (3 + i) for i in range(4)]


def test_forked_child_gets_an_error():
    script = """
        import frit, os
        frit.ones(1).item()
        if os.fork() == 0:
            try:
                frit.ones(1).item()
            except frit.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "forked" in run_python(script).stdout


def test_tensors_pickle(device):
    x = pickle.loads(pickle.dumps(frit.asarray([[1.5, 2]], dtype=frit.bfloat16, requires_grad=True).T))
    assert (x.tolist(), x.dtype, x.device, x.requires_grad) == ([[1.5], [2]], frit.bfloat16, device, True)


def test_printing():
    assert (
        repr(frit.asarray([[1.5, -20], [np.nan, 3]])) == "tensor([[  1.5000, -20.0000],\n        [     nan,   3.0000]])"
    )
    assert (
        repr(frit.arange(2000, dtype=frit.int32))
        == "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=int32)"
    )
    assert repr(frit.ones((), device="webgpu", requires_grad=True)) == "tensor(1., device=webgpu:0, requires_grad=True)"
    assert (
        f"{frit.asarray(0.5):.2f} {frit.zeros(0, 2)} {frit.asarray([True])}"
        == "0.50 tensor([], shape=[0, 2]) tensor([True])"
    )
