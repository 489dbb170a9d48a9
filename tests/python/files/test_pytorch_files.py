"""The files of torch.save, and nested values."""

import argparse
import collections
import io
import json
import math
import os
import pathlib
import pickle
import struct
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch

import frit
from tiny_models import save_tiny_llama

FORMATS = {
    "zip": {},
    "older": {"_use_new_zipfile_serialization": False},
    "protocol 4": {"pickle_protocol": 4},
    "older, protocol 5": {"pickle_protocol": 5, "_use_new_zipfile_serialization": False},
}
DTYPES = "bool int8 int16 int32 int64 uint8 float16 bfloat16 float32 float64 complex64 complex128"
LATER_DTYPES = "uint16 uint32 uint64 float8_e4m3fn float8_e5m2"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.pt"


def assert_same(actual, expected):
    if isinstance(expected, torch.Tensor | np.ndarray | frit.Tensor):
        assert isinstance(actual, frit.Tensor) and actual.shape == tuple(expected.shape)
        assert str(actual.dtype).split(".")[-1] == str(expected.dtype).split(".")[-1]
        assert actual.tolist() == expected.tolist()
    elif isinstance(expected, dict):
        assert type(actual) is dict and list(actual) == list(expected)
        for key in expected:
            assert_same(actual[key], expected[key])
    elif isinstance(expected, list | tuple):
        assert isinstance(actual, tuple) == isinstance(expected, tuple)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        plain = expected.item() if isinstance(expected, np.generic) else expected
        assert (type(actual), repr(actual)) == (type(plain), repr(plain))


@pytest.mark.parametrize("format", FORMATS)
def test_dtypes_and_views(path, format):
    names = DTYPES.split() + LATER_DTYPES.split() * ("older" not in format)
    tensors = {name: (5 * torch.rand(2, 3)).to(getattr(torch, name)) for name in names}
    base, waves = torch.randn(4, 6), torch.randn(3, dtype=torch.complex64)
    tensors |= {"base": base, "transposed": base.T, "cut": base[1:, ::2], "one": base[2, 3], "row": base[3:]}
    tensors |= {"spread": base[:, :1].expand(2, 4, 5), "windows": base.unfold(1, 3, 1), "empty": base[4:]}
    tensors |= {"none": torch.zeros(0), "parameter": torch.nn.Parameter(base), "image": torch.randn(1, 3, 2, 2)}
    tensors |= {"last": tensors["image"].contiguous(memory_format=torch.channels_last), "conjugate": waves.conj()}
    tensors["noted"] = torch.ones(2)
    tensors["noted"].note = "an attribute"
    tensors["negated"] = torch._neg_view(base)
    torch.save(tensors, path, **FORMATS[format])
    loaded = frit.load(path)
    assert_same(loaded, {name: x.detach().resolve_conj().resolve_neg() for name, x in tensors.items()})
    loaded["cut"].zero_()
    assert_same(loaded["base"], base)
    frit.save({name: x for name, x in loaded.items() if name != "complex128"}, path)
    assert_same(frit.load(path)["windows"], tensors["windows"])


@pytest.mark.parametrize("format", FORMATS)
def test_plain_values(path, format):
    numbers = [0, 255, 256, 65536, -1, 2**31, -(2**40), 2**63 - 1, -(2**63), 1.0, -0.0, math.inf, math.nan, True, None]
    arrays = [np.arange(200, dtype=np.uint8), np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), np.float32)]
    arrays += [np.float64(0.93), np.float32(0.5), np.int64(-3), np.bool_(True)]
    value = {"numbers": numbers, 7: ("a", ("b",), ()), "ü\n": "你" * 300, "numpy": arrays, "many": list(range(2500))}
    value |= {"size": torch.Size([2, 3]), "counts": collections.Counter("aab"), "ordered": collections.OrderedDict()}
    value["lists"] = collections.defaultdict(list, a=[1])
    others = [
        argparse.Namespace(rate=0.1),
        {3},
        pathlib.PurePosixPath("a"),
        b"\xff",
        2**70,
        {(1, 2): 3},
        np.array(["a"]),
    ]
    torch.save([value, others], path, **FORMATS[format])
    loaded, (settings, members, *unread) = frit.load(path)
    assert_same(loaded, value)
    assert (settings, members) == ({"rate": 0.1}, [3])
    assert all(isinstance(each, frit.UnreadObject) for each in unread) and unread[0].type.endswith("PurePosixPath")


def test_training_goes_on_from_a_pytorch_checkpoint(path, device):
    def make(library):
        net = library.nn.Sequential(library.nn.Linear(3, 4), library.nn.BatchNorm1d(4), library.nn.ReLU())
        return net, library.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)

    def step(net, optimizer, x):
        optimizer.zero_grad()
        (net(x) ** 2).mean().backward()
        optimizer.step()

    x, theirs, ours, again = torch.randn(8, 3), make(torch), make(frit), make(frit)
    step(*theirs, x)
    torch.save({"model": theirs[0].state_dict(), "optimizer": theirs[1].state_dict(), "epoch": 3}, path)
    for net, optimizer in (ours, again):
        checkpoint = frit.load(path)
        assert checkpoint["epoch"] == 3 and checkpoint["model"]["0.weight"].device == device
        net.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        step(net, optimizer, frit.asarray(x.numpy()))
        step(*theirs, x)
        np.testing.assert_allclose(net[0].weight.numpy(), theirs[0][0].weight.detach(), atol=1e-5)
        frit.save({"model": net.state_dict(), "optimizer": optimizer.state_dict(), "epoch": 3}, path)


def test_an_ordered_dict_as_python_2_pickled_it(path):
    class Pairs:
        def __reduce__(self):
            return collections.OrderedDict, ([["b", torch.ones(2)], ["a", 1]],)

    torch.save(Pairs(), path, **FORMATS["older"])
    assert_same(frit.load(path), {"b": torch.ones(2), "a": 1})


class Payload:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


@pytest.mark.parametrize("format", FORMATS)
def test_no_code_is_run(path, format):
    torch.save({"weight": torch.ones(1), "payload": Payload(path.parent / "made")}, path, **FORMATS[format])
    assert frit.load(path)["payload"] == frit.UnreadObject(f"{os.name}.mkdir")
    assert not (path.parent / "made").exists()


def in_itself():
    items = []
    items.append(items)
    return items


def doubled(times):
    return [doubled(times - 1)] * 2 if times else []


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: torch.nn.Linear(2, 2), r"data in a 'torch.nn.modules.linear.Linear'.*state_dict"),
        (lambda: {"a": torch.eye(2).to_sparse()}, "_rebuild_sparse_tensor"),
        (lambda: {(1, 2): torch.ones(1)}, "keys other than strings and integers"),
        (lambda: torch.empty(2, dtype=torch.float8_e4m3fnuz), "dtype or a kind of storage"),
        (in_itself, "hold themselves"),
        (lambda: doubled(45), "repeats its values too often"),
    ],
)
def test_what_cannot_be_read_is_named(path, make, reason):
    torch.save(make(), path)
    with pytest.raises(frit.FileError, match=rf"saved\.pt.*{reason}"):
        frit.load(path)


def repacked(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}
    edit(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(f"other/{name}", contents)


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda members: members.update({"data/0": bytes(20)}), "reaches past its storage"),
        (lambda members: members.pop("data/0"), "storage '0' is missing"),
        (lambda members: members.update(byteorder=b"big"), "big-endian"),
        (lambda members: members.update({"constants.pkl": b""}), "TorchScript"),
        (lambda members: members.update({"data.pkl": members["data.pkl"][:-9]}), "pickle ends too early"),
        (lambda members: members.update({"data.pkl": pickle.dumps([1], 0)}), "older than protocol 2"),
        (lambda members: members.pop("data.pkl"), "use load_npz"),
    ],
)
def test_damaged_archives(path, edit, reason):
    torch.save(torch.ones(2, 3), path)
    repacked(path, lambda members: None)
    assert_same(frit.load(path), torch.ones(2, 3))
    repacked(path, edit)
    with pytest.raises(frit.FileError, match=reason):
        frit.load(path)


@pytest.mark.parametrize("format", ["zip", "older"])
def test_every_truncation_is_refused(path, format):
    torch.save({"a": torch.ones(3)}, whole := io.BytesIO(), **FORMATS[format])
    for length in range(0, whole.tell(), 7):
        path.write_bytes(whole.getvalue()[:length])
        with pytest.raises(frit.FileError):
            frit.load(path)


def test_checksums(path):
    torch.save(torch.full((9,), 1.5), path)
    path.write_bytes(path.read_bytes().replace(struct.pack("f", 1.5), struct.pack("f", 2), 1))
    with pytest.raises(frit.FileError, match="checksum differs"):
        frit.load(path)
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(torch.ones(9), path)
    assert_same(frit.load(path), torch.ones(9))


@pytest.mark.parametrize("shards", [1, 3])
def test_a_language_model_in_bin_files(tmp_path, shards):
    state = save_tiny_llama(tmp_path).state_dict()
    expected = frit.llm.load(tmp_path).logits([5, 6, 7]).tolist()
    (tmp_path / "model.safetensors").unlink()
    places = {name: f"part-{i % shards}.bin" if shards > 1 else "pytorch_model.bin" for i, name in enumerate(state)}
    for file in set(places.values()):
        torch.save({name: state[name] for name in state if places[name] == file}, tmp_path / file)
    index = tmp_path / "pytorch_model.bin.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    assert frit.llm.load(tmp_path).logits([5, 6, 7]).tolist() == expected
    index.write_text(json.dumps({"weight_map": places | {"other": file}}))
    with pytest.raises(frit.FileError, match="'other' is not in its shard"):
        frit.load(index)


def test_inspecting(path):
    torch.save({"model": {"weight": torch.ones(2, 3)}, "epoch": 1}, path)
    assert frit.inspect_file(path) == "PyTorch file\n1 tensor, 6 elements, 24 bytes\n  model.weight  float32 [2, 3]\n"


def test_nested_values_are_saved_as_safetensors(path):
    weight = frit.randn(2, 3)
    value = {"z": {"weight": weight, 0: [weight, (1, 2.0, "é\0", None, True)]}, "0": {}, "best": [-math.inf, math.nan]}
    value |= {"numpy": [np.float32(0.5), np.arange(3)], "tiny": 5e-324, "tensor": "tensor", "large": 2**63 - 1}
    frit.save(value, path, {"note": "kept"})
    assert_same(frit.load(path), value)
    assert safetensors.torch.load_file(path).keys() == {"z.weight", "z.0.0", "numpy.1"}
    assert frit.safetensors_info(path).metadata["note"] == "kept"
    for lone in (weight, [weight], 3):
        frit.save(lone, path)
        assert_same(frit.load(path), lone)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"a": [frit.nn.ReLU()]}, r"the ReLU at \['a', 0\]"),
        ({"a": {1.5: 1}}, "keys that are strings or integers"),
        ({"a": 2**63}, "numbers of 64 bits"),
        ({"a\ud800": 1}, "the str"),
        ({"a.b": np.ones(1), "a": {"b": np.ones(1)}}, "two tensors would have the name 'a.b'"),
        (in_itself(), "hold themselves"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(path, value, reason):
    frit.save({"epoch": 1}, path)
    with pytest.raises(frit.ValueError, match=reason):
        frit.save(value, path)
    assert frit.load(path) == {"epoch": 1}


@pytest.mark.parametrize(
    ("described", "reason"),
    [
        ({"version": 2, "value": None}, "use a later frit"),
        ({"version": 1, "value": None}, "no place for the tensor 'a'"),
        ({"version": 1, "value": {"tensor": "b"}}, "'b', which is missing"),
        ({"version": 1, "value": {"dict": [[None, 1]]}}, "is damaged"),
    ],
)
def test_a_description_that_does_not_fit(path, described, reason):
    safetensors.torch.save_file({"a": torch.ones(1)}, path, {"frit.nested": json.dumps(described)})
    with pytest.raises(frit.FileError, match=reason):
        frit.load(path)
