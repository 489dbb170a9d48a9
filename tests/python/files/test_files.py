"""safetensors and IDX."""

import gzip
import json
import os
import struct

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import frit
from support import assert_equal, dtype_name, has, run_python, to_frit


def test_safetensors_go_both_ways(device, tmp_path):
    dtypes = [
        getattr(torch, dtype.name) for dtype in frit.DType if has(device, dtype.name) and dtype != frit.complex128
    ]
    tensors = {f'größe "{dtype}"\n': (torch.rand(3, 5) * 9).to(dtype) for dtype in dtypes}
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    path = tmp_path / "gewichte ü.safetensors"
    save_file(tensors, path, {"format": "pt"})
    loaded = frit.load(path)
    frit.save({name: x.T.contiguous().T if x.ndim else x + 0 for name, x in loaded.items()}, path)
    for name, again in load_file(path).items():
        assert (loaded[name].device, dtype_name(loaded[name]), again.dtype) == (
            device,
            dtype_name(again),
            tensors[name].dtype,
        )
        assert_equal(loaded[name], tensors[name].to(torch.complex128))
        assert torch.equal(again.to(torch.complex128), tensors[name].to(torch.complex128))
    assert loaded.keys() == tensors.keys()


def safetensors_bytes(header, size):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(size)


def entry(shape=(1,), offsets=(0, 4), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


BAD_SAFETENSORS = [
    (b"", "too short"),
    (b"some words in a text file", "not a safetensors file"),
    (b"PK\x03\x04" + bytes(30), "torch.save"),
    (safetensors_bytes({"a": entry()}, 4)[:20], "truncated"),
    (safetensors_bytes({"a": entry()}, 3), "'a' ends at byte 4 of 3"),
    (safetensors_bytes({"a": entry()}, 5), "belong to no tensor"),
    (safetensors_bytes({"a": entry(), "b": entry()}, 4), "'b' starts at byte 0"),
    (safetensors_bytes({"a": entry(shape=(2**40, 2**40))}, 4), "impossible shape"),
    (safetensors_bytes({"a": entry(shape=(-1,))}, 4), "no valid shape"),
    (safetensors_bytes({"a": entry(dtype="F4")}, 4), "dtype F4"),
    (safetensors_bytes({"a": 1}, 0), "no valid dtype"),
    (safetensors_bytes(b'{"a": ', 0), "not a valid JSON"),
    (safetensors_bytes(b'{"a":' + b"[" * 100_000, 0), "nested"),
]


@pytest.mark.parametrize(("contents", "message"), BAD_SAFETENSORS, ids=[row[1] for row in BAD_SAFETENSORS])
def test_bad_safetensors_name_the_cause(tmp_path, contents, message):
    (tmp_path / "bad").write_bytes(contents)
    with pytest.raises(frit.FileError, match=f"bad'.*{message}"):
        frit.load(tmp_path / "bad")


def test_missing_files_and_folders(tmp_path):
    for call in [frit.load, frit.read_idx, lambda path: frit.save({}, path)]:
        for path in [tmp_path / "no" / "such", tmp_path]:
            with pytest.raises(frit.FileError, match=path.name):
                call(path)


def test_failed_save_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "weights"
    frit.save({"old": frit.ones(2)}, path)
    script = f"""
        import frit, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        frit.save({{"new": frit.ones(100_000)}}, {str(path)!r})
    """
    assert "FileError" in run_python(script).stderr
    assert list(frit.load(path)) == ["old"] and list(tmp_path.iterdir()) == [path]


def test_save_follows_a_link_and_keeps_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    frit.save({"x": to_frit(torch.ones(1))}, tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and list(frit.load(tmp_path / "real")) == ["x"]
    assert os.stat(tmp_path / "real").st_mode & 0o777 == 0o600


def idx_bytes(array, code=0x08):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


PACKINGS = {
    "plain": lambda data: data,
    "gzip": gzip.compress,
    "two gzip members": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "padded gzip": lambda data: gzip.compress(data) + bytes(100),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize(("code", "dtype"), [(8, "u1"), (9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")])
def test_idx(tmp_path, packing, code, dtype):
    array = np.random.default_rng(0).integers(-120, 120, (70, 40, 30)).astype(dtype)
    (tmp_path / "data").write_bytes(PACKINGS[packing](idx_bytes(array, code)))
    assert_equal(frit.read_idx(tmp_path / "data"), array)


GOOD_IDX = idx_bytes(np.arange(200, dtype=np.uint8).reshape(10, 20))
BAD_IDX = [
    (b"", "not an IDX file"),
    (b"<html>404</html>", "not an IDX file"),
    (gzip.compress(b"label,pixel"), "not an IDX file"),
    (GOOD_IDX[:6], "truncated"),
    (GOOD_IDX[:-1], "truncated"),
    (GOOD_IDX + b"x", "more data"),
    (gzip.compress(GOOD_IDX)[:-3], "truncated"),
    (gzip.compress(GOOD_IDX)[:-8] + bytes(8), "damaged"),
    (gzip.compress(b"\0\0\x08\x03" + b"\xff" * 12), "too little data"),
    (b"\0\0\x08\x03" + b"\xff" * 8 + bytes(4), "more than 2"),
]


@pytest.mark.parametrize(("contents", "message"), BAD_IDX, ids=[row[1] for row in BAD_IDX])
def test_bad_idx_names_the_cause(tmp_path, contents, message):
    (tmp_path / "bad").write_bytes(contents)
    with pytest.raises(frit.FileError, match=f"bad'.*{message}"):
        frit.read_idx(tmp_path / "bad")
