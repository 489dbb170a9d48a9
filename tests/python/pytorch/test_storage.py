"""Files, copies, conversions and views keep PyTorch's meanings."""

import copy
import io
import pickle
import random

import pytest
import safetensors.torch
import torch
from torch import nn

from pytorch_support import assert_as_on_cpu, assert_same, counting, mlp, seeded


def related(place):
    base = seeded(4, 6).to(place)
    return {
        "base": base,
        "part": base[1:3, ::2].T,
        "parameter": nn.Parameter(seeded(3).to(place)),
        "empty": torch.empty(0, 2, device=place),
        "unwritten": torch.zeros(3, device=place),
        "complex": seeded(3, dtype=torch.complex64).to(place).conj(),
    } | {str(dtype): base[0, :5].to(dtype) for dtype in (torch.bfloat16, torch.int64, torch.bool, torch.uint8)}


def assert_related(tensors, place):
    expected = related("cpu")
    for _ in range(2):
        assert_same(tensors, expected, 0)
        tensors["part"].mul_(2), expected["part"].mul_(2)
    for name, tensor in tensors.items():
        assert (tensor.device.type, tensor.stride()) == (place, expected[name].stride())
    assert isinstance(tensors["parameter"], nn.Parameter)


@pytest.mark.parametrize(
    ("source", "location", "target"),
    [("frit", None, "frit"), ("frit", "cpu", "cpu"), ("cpu", "frit", "frit"), ("cpu", {"cpu": "frit:0"}, "frit")],
)
@pytest.mark.parametrize("kind", ["zip", "old", "mmap", "any object"])
def test_files_keep_views(source, location, target, kind, tmp_path):
    torch.save(related(source), tmp_path / "file", _use_new_zipfile_serialization=kind != "old")
    loaded = torch.load(tmp_path / "file", location, weights_only=kind != "any object", mmap=kind == "mmap")
    assert_related(loaded, target)


def test_deepcopy_and_files_keep_views_on_each_device(device):
    tensors, file = related("frit"), io.BytesIO()
    torch.save(tensors, file)
    assert_related(torch.load(io.BytesIO(file.getvalue())), "frit")
    assert_related(copy.deepcopy(tensors), "frit")
    assert_same(tensors, related("cpu"), 0)


def test_pickle():
    assert_same(pickle.loads(pickle.dumps(related("frit"))), related("cpu"), 0)


def test_tied_weights_stay_tied():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    twin = copy.deepcopy(model.to("frit"))
    assert model[0].weight is model[1].weight and twin[0].weight is twin[1].weight
    nn.init.zeros_(twin[0].weight)
    assert model[1].weight.all() and not twin[1].weight.any()


def test_safetensors(tmp_path):
    tensors = {name: x for name, x in related("frit").items() if name not in ("part", "complex")}
    safetensors.torch.save_file(tensors, tmp_path / "file")
    assert_same(safetensors.torch.load_file(tmp_path / "file"), tensors, 0)
    loaded = safetensors.torch.load_file(tmp_path / "file", device="frit")
    assert_same(loaded, tensors, 0)
    assert loaded["base"].is_frit
    with pytest.raises(RuntimeError, match="share memory"):
        safetensors.torch.save_file({"a": tensors["base"], "b": tensors["base"].view(-1)}, tmp_path / "file")


def test_storages():
    storage = torch.UntypedStorage(8, device="frit")
    assert (storage.device.type, storage.nbytes()) == ("frit", 8)
    storage.copy_(torch.tensor([1.0, 2.0]).untyped_storage())
    assert torch.empty(0, device="frit").set_(storage.clone()).tolist() == [1, 2]
    assert torch.UntypedStorage([1, 2], device="frit").cpu().tolist() == [1, 2]
    assert torch.UntypedStorage(3).device.type == "cpu"


def test_modules_move_in_every_direction():
    def program(place):
        model, results = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3)), []
        weight = model[0].weight
        for to in [(place,), (torch.float64,), ("cpu", torch.float32), (place, torch.bfloat16), (torch.float32,)]:
            model.to(*to, non_blocking=True)
            assert model[0].weight is weight and (weight.grad is None or weight.grad.device == weight.device)
            model(seeded(2, 2, 5, 5).to(weight)).square().mean().backward()
            results.append(copy.deepcopy(model.state_dict()))
        model.to(memory_format=torch.channels_last)
        y = model(seeded(2, 2, 5, 5).to(place, memory_format=torch.channels_last))
        empty = copy.deepcopy(model).to("meta").to_empty(device=place)
        empty.load_state_dict(model.state_dict())
        return results, y, y.stride(), weight.stride(), y.cpu().stride(), empty.state_dict()

    assert_as_on_cpu(program, 2e-2)


def test_lazy_and_data_parallel_modules():
    model = nn.DataParallel(nn.LazyLinear(2).to("frit"))
    assert model(torch.ones(3, 4, device="frit")).shape == (3, 2) and model.module.weight.is_frit


def test_assigning_data():
    def program(place):
        flat, p, q = seeded(6).to(place), nn.Parameter(torch.zeros(2)), nn.Parameter(torch.ones(2, device=place))
        p.data = flat[1:5].view(2, 2)
        p.data.add_(1)
        q.data = q.data.cpu()
        model = mlp(2, 3).to(place)
        vector = nn.utils.parameters_to_vector(model.parameters()).detach()
        nn.utils.vector_to_parameters(vector, model.parameters())
        vector.mul_(2)
        return flat, p, q, model.state_dict()

    assert_as_on_cpu(program)


def test_pinned_and_non_blocking_copies():
    host = seeded(3, 4).T
    pinned = host.pin_memory()
    assert pinned.is_pinned() and pinned[1].is_pinned() and pinned.pin_memory() is pinned
    assert not host.is_pinned() and not pinned.clone().is_pinned() and pinned.stride() == host.stride()
    x = pinned.to("frit", non_blocking=True)
    pinned.zero_()
    assert_same(x.to("cpu", non_blocking=True), host, 0)
    assert_same(pinned.copy_(x, non_blocking=True), host, 0)
    assert not x.is_pinned()
    with pytest.raises(RuntimeError):
        x.pin_memory()


def test_copies_between_devices_broadcast_and_convert():
    def program(place):
        there, here = torch.zeros(2, 3, device=place), torch.zeros(2, 3, dtype=torch.int32)
        there[:, 1:].copy_(torch.tensor([1, 2]))
        here.T.copy_(there[0, :, None] * 2)
        for target, source in ((there, torch.ones(2, 2, 3)), (here[0], there), (there[0, 0], torch.ones(2))):
            with pytest.raises(RuntimeError):
                target.copy_(source)
        return there, here

    assert_as_on_cpu(program)


def test_python_values_go_in_and_come_out():
    x = torch.tensor([[1.5, 2], [3, 4]], device="frit")
    assert x.T.tolist() == [[1.5, 3], [2, 4]] and f"{x[0, 0]:.2f}" == "1.50" and int(x[1, 1]) == 4
    assert repr(x[0]) == "tensor([1.5000, 2.0000], device='frit:0')"
    assert "..." in repr(torch.arange(2000.0, device="frit"))
    assert torch.tensor([x[0, 0], x[1, 1]]).tolist() == x.new_tensor([1.5, 4]).tolist()
    assert torch.as_tensor(x.numpy(force=True), device="frit").equal(x)
    with pytest.raises(TypeError, match=r"Tensor\.cpu"):
        x.numpy()


def test_the_default_device():
    torch.set_default_device("frit")
    try:
        model = mlp(3, 4, 2)
        y = model(torch.randn(5, 3) + torch.tensor([1, 2, 3]))
        y.sum().backward()
        torch.optim.Adam(model.parameters()).step()
        torch.frit.set_rng_state(torch.frit.get_rng_state())
        assert y.is_frit and y.cpu().is_cpu and copy.deepcopy(model)[0].weight.is_frit
    finally:
        torch.set_default_device(None)


def test_resize_and_set():
    def program(place):
        x = torch.arange(6.0, device=place)
        part = x[2:4]
        x.resize_(2, 2).add_(1)
        x.resize_(3, 4)[2].fill_(7)
        x[0].neg_()
        y = torch.empty(0, device=place).set_(x.untyped_storage(), 1, (2, 2), (1, 8))
        y.mul_(3)
        z = torch.empty(0, device=place).set_(part)
        z.add_(1)
        out = torch.add(part, 1, out=torch.empty(0, device=place))
        return x[0], x[2], part, y, out, z.is_set_to(part), torch.ones(2, device=place).set_()

    assert_as_on_cpu(program)


def test_writes_through_other_dtypes():
    def program(place):
        x, z = seeded(2, 4).to(place), seeded(3, dtype=torch.complex64).to(place)
        x.view(torch.int32)[0].bitwise_and_(0x7FFFFFFF)
        x.view(torch.uint8)[1, :4] = 0
        x[1].view(torch.bfloat16)[3] = 2
        torch.view_as_complex(x.view(4, 2))[0] *= 1j
        z.real.mul_(2)
        z.imag[1] = 5
        z.conj()[0] += 1 + 2j
        z.conj().imag[2] = 3
        z.conj().imag.add_(1)
        z[1:].conj().copy_(torch.tensor([1j, 2j]))
        return x, x.view(torch.int64)[1], z, z.conj().imag, torch.view_as_real(z)

    assert_as_on_cpu(program)


@pytest.mark.parametrize("dtype", [torch.bool, torch.float16, torch.bfloat16, torch.float32, torch.complex64], ids=str)
@pytest.mark.parametrize("size", [32, 35])
def test_a_write_leaves_the_other_bytes_of_a_packed_buffer_alone(dtype, size):
    def program(place):
        # They include signalling NaNs and subnormal numbers.
        packed = torch.tensor([1, 0x7D, 0x81, 0x7F, 3, 0, 0, 0] * 5, dtype=torch.uint8)[:size].clone().to(place)
        before = packed[:8].view(dtype).clone()
        packed[8:16].view(dtype).fill_(1)
        packed[16:24].view(dtype)[0] = 0
        return packed, before.numel(), packed[8:16].view(dtype)

    assert_as_on_cpu(program, 0)


def random_view(rng, x):
    axes = range(x.dim())
    axis = rng.choice(axes) if axes else None
    size = x.shape[axis] if axes else 0
    start, capacity = rng.randrange(max(size, 1)), x.untyped_storage().nbytes() // x.element_size()
    shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]
    strides = [rng.choice([0, 1, 1, 2, 3, 4, 6, 12]) for _ in shape]
    slack = capacity - 1 - sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    rows = rng.choice([n for n in range(1, 7) if x.numel() % n == 0])
    calls = [
        ("permute", rng.sample(axes, len(axes))),
        ("unsqueeze", rng.randint(0, x.dim())),
        ("expand", 2, *x.shape),
        ("reshape", rows, x.numel() // rows),
        ("view", x.numel() // rows, rows),
        ("view", rng.choice([torch.int16, torch.int32, torch.int64, torch.uint8])),
        *[(name,) for name in ("flatten", "squeeze", "clone", "contiguous", "detach", "neg")],
    ]
    if slack >= 0:
        calls += [("as_strided", shape, strides, rng.randint(0, slack))] * 2
    if size:
        cut = slice(start, rng.randint(start, size) + 1, rng.randint(1, 2))
        calls += [("select", axis, start), ("unfold", axis, start + 1, rng.randint(1, 3)), ("flip", axis)]
        calls += [("__getitem__", (slice(None),) * axis + (cut,))] * 3 + [("diagonal", rng.randint(-1, 1))]
    return rng.choice(calls)


def overlaps_itself(x):
    places = torch.arange(x.untyped_storage().nbytes()).as_strided(x.shape, x.stride())
    return places.unique().numel() < x.numel()


def random_write(rng, x):
    other = torch.tensor([rng.randrange(100) for _ in range(x.numel())], dtype=x.dtype).view(x.shape)
    calls = [("add_", 3), ("fill_", rng.randrange(100)), ("zero_",), ("copy_", other), ("sub_", other)]
    return rng.choice([*calls, ("masked_fill_", other > 50, 1), ("__setitem__", other > 30, 2), ("neg_",)])


def moving_strides(x):
    return [stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]


def run_random_program(seed, length):
    rng = random.Random(seed)
    first = torch.arange(48, dtype=torch.int32).view(2, 4, 6)
    pairs, log = [(first, first.to("frit"))], []
    for _ in range(length):
        number = rng.randrange(len(pairs))
        expected, ours = pairs[number]
        is_write = rng.random() < 0.35 and not overlaps_itself(expected)
        name, *arguments = random_write(rng, expected) if is_write else random_view(rng, expected)
        log.append(f"x{len(pairs)} = " * (not is_write) + f"x{number}.{name}" + ("" if is_write else str(arguments)))
        moved = [value.to("frit") if isinstance(value, torch.Tensor) else value for value in arguments]
        try:
            made = getattr(expected, name)(*arguments)
        except (RuntimeError, IndexError):
            with pytest.raises((RuntimeError, IndexError)):
                getattr(ours, name)(*moved)
            continue
        twin = getattr(ours, name)(*moved)
        if not is_write and made.numel() < 500:
            if made.untyped_storage() is not expected.untyped_storage():  # In a copy, axes of size 1 may differ.
                assert moving_strides(twin) == moving_strides(made), f"{seed}: {log}"
                twin = twin.as_strided(twin.shape, made.stride())
            layouts = [(x.shape, x.stride(), x.storage_offset()) for x in (made, twin)]
            assert layouts[0] == layouts[1], f"{seed}: {log}"
            pairs.append((made, twin))
        if rng.random() < 0.1:
            expected, ours = rng.choice(pairs)
            assert ours.cpu().equal(expected), f"{seed}: {log}"
    for expected, ours in pairs:
        assert ours.cpu().equal(expected), f"{seed}: {log}"


def test_a_random_program_on_each_device(device):
    run_random_program(1, 30)


@pytest.mark.parametrize("first_seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in range(100, 2000, 100))])
def test_random_programs_of_views_and_writes(first_seed):
    for seed in range(first_seed, first_seed + 100):
        run_random_program(seed, 40)


def test_a_transposed_tensor_that_is_overwritten_is_not_stored():
    x = seeded(512, 256).to("frit")
    with counting() as grown:
        y = x.T.exp()
        y.add_(1)
        total = y.sum()
        del y
        total.item()
    assert grown.allocations <= 2
