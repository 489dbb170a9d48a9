"""DLPack, and NumPy's files."""

import gc
import io
import weakref
import zipfile

import numpy as np
import pytest
import torch

import frit
from support import NOT_IN_NUMPY, assert_equal, counting, has

IN_NUMPY = [dtype.name for dtype in frit.DType if dtype.name not in NOT_IN_NUMPY]
VIEWS = [lambda x: x, lambda x: x.T, lambda x: x[1:, 1::2], lambda x: x[2, 3], lambda x: x[:0]]


def sample(dtype, shape=(3, 4)):
    numbers = np.arange(np.prod(shape)).reshape(shape) % 7
    return (numbers * (1 + 2j) if "complex" in dtype else numbers).astype(dtype)


@pytest.mark.parametrize("dtype", list(frit.DType), ids=str)
def test_dlpack_shares_memory_with_pytorch(device, dtype):
    if device.type in ("vulkan", "webgpu"):
        x = frit.ones(2, dtype=dtype if has(device, dtype.name) else frit.int8)
        with pytest.raises(BufferError, match="cpu"):
            x.__dlpack__()
        assert torch.from_dlpack(x.__dlpack__(dl_device=(1, 0))).tolist() == [1, 1]
        return
    theirs = torch.arange(12).reshape(3, 4).to(str(device)).to(getattr(torch, dtype.name))
    for view in VIEWS:
        with counting() as grown:
            ours = frit.from_dlpack(view(theirs), copy=False)
            back = torch.from_dlpack(ours, copy=False)
        assert (ours.dtype, ours.device, back.dtype) == (dtype, device, theirs.dtype)
        assert back.numel() == 0 or (back.data_ptr(), grown.allocations) == (view(theirs).data_ptr(), 0)
        assert ours.tolist() == back.tolist() == view(theirs).tolist()
        assert frit.stack([ours, ours])[1].tolist() == frit.from_dlpack(view(theirs)).tolist() == ours.tolist()


@pytest.mark.parametrize("dtype", IN_NUMPY)
def test_dlpack_shares_memory_with_numpy(dtype):
    for view in [*VIEWS, lambda x: x[::-1, ::-2], lambda x: np.broadcast_to(x[0], (2, 4))]:
        theirs = np.asarray(view(sample(dtype)))
        back = np.from_dlpack(frit.from_dlpack(theirs, copy=False), copy=False)
        assert back.size == 0 or (np.shares_memory(back, theirs) and not back.flags.writeable)
        assert_equal(frit.asarray(back), theirs)
        assert_equal(frit.from_dlpack(theirs), theirs)


def test_imports_copy_unless_asked_and_nobody_writes_shared_memory(device):
    place = "cpu" if device.type in ("vulkan", "webgpu") else str(device)
    theirs = torch.ones(4, 100, device=place)
    copies = [frit.from_dlpack(theirs), frit.from_dlpack(theirs[:, 3]), frit.asarray(theirs)]
    theirs.fill_(2)
    assert [x.max().item() for x in copies] == [1, 1, 1]
    borrowed, own = frit.from_dlpack(theirs, copy=False), frit.ones(400, device=place)
    exported = torch.from_dlpack(own)
    borrowed += 1
    own += 1
    assert [x.max().item() for x in (borrowed, theirs, own, exported)] == [3, 2, 2, 1]
    torch.from_dlpack(own.__dlpack__(copy=True)).zero_()
    assert own.min().item() == 2


def test_borrowed_memory_lives_as_long_as_it_is_needed():
    theirs = np.ones(5)
    watched, pending = weakref.ref(theirs), frit.asarray(theirs, copy=False) * 2
    del theirs
    assert watched() is not None
    assert pending.tolist() == [2] * 5
    gc.collect()
    assert watched() is None
    capsule = frit.ones(2).__dlpack__()
    assert frit.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(frit.ValueError, match="not been used"):
        frit.from_dlpack(capsule)


@pytest.mark.parametrize("dtype", IN_NUMPY)
def test_npy_goes_both_ways(device, dtype, tmp_path):
    path = tmp_path / "é x.npy"
    place = device if has(device, dtype) else "cpu"
    for shape, order, byte_order, version in [
        ((2, 3, 4), "C", "<", 1),
        ((2, 3, 4), "F", ">", 2),
        ((), "C", ">", 3),
        ((0, 3), "F", "<", 1),
    ]:
        array = np.asarray(sample(dtype, shape), np.dtype(dtype).newbyteorder(byte_order), order)
        with path.open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        loaded = frit.load_npy(path, place)
        assert (loaded.dtype.name, loaded.device) == (dtype, frit.Device(place))
        assert_equal(loaded, array)
        frit.save_npy(frit.flip(loaded), path)
        np.testing.assert_array_equal(np.load(path), np.flip(sample(dtype, shape)), strict=True)


@pytest.mark.parametrize("compressed", [False, True])
def test_npz_goes_both_ways(device, compressed, tmp_path):
    arrays = {
        "a": sample("float32", (300, 400)),
        "größe/b.npy": np.asfortranarray(sample("int16")),
        "none": sample("bool", (0,)),
    }
    (np.savez_compressed if compressed else np.savez)(tmp_path / "in.npz", **arrays)
    frit.save_npz(frit.load_npz(tmp_path / "in.npz"), tmp_path / "out.npz", compressed=compressed)
    assert zipfile.ZipFile(tmp_path / "out.npz").testzip() is None
    assert ((tmp_path / "out.npz").stat().st_size < 100_000) == compressed
    with np.load(tmp_path / "out.npz") as back:
        assert set(back) == set(arrays)
        for name, array in arrays.items():
            np.testing.assert_array_equal(back[name], array, strict=True)


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2L,), }   \n",
        '{"shape":(2,),"fortran_order":True,"descr":"=i2"}\r\n',
    ],
)
def test_headers_of_other_writers(header, tmp_path):
    (tmp_path / "x").write_bytes(npy_with_header(header, b"\1\0\2\0"))
    assert frit.load_npy(tmp_path / "x").tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (saved(np.array([{}, None])), "object"),
        (saved(np.array(["text"])), "U4"),
        (saved(np.zeros(2, "i4,f4")), "structured|record"),
        (saved(np.zeros(100))[:-1], "bytes"),
        (b"", "npy"),
        (b"1,2,3\n4,5,6\n", "npy"),
        (b"\x93NUMPY\x04\x00" + bytes(20), "version"),
        (npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776,)}"), "bytes"),
        (npy_with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}"), "shape"),
        (npy_with_header("{'descr': '<f4', 'shape': (-1,)}"), "header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(content, words, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "zipped", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.npy", content)
    with pytest.raises(frit.FileError, match=f"bad.*({words})"):
        frit.load_npy(tmp_path / "bad")
    with pytest.raises(frit.FileError, match="inner"):
        frit.load_npz(tmp_path / "zipped")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_refused_or_read_right(save, tmp_path):
    save(file := io.BytesIO(), x=sample("int32"))
    whole = file.getvalue()
    for place in range(len(whole)):
        for content in [whole[:place], whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :]]:
            (tmp_path / "x").write_bytes(content)
            try:
                loaded = frit.load_npz(tmp_path / "x")
            except frit.FileError:
                continue
            assert [x.tolist() for x in loaded.values()] == [sample("int32").tolist()]


def test_a_refused_save_leaves_the_old_file(tmp_path):
    frit.save_npz({"x": frit.ones(2)}, tmp_path / "x")
    with pytest.raises(frit.Error, match="bfloat16"):
        frit.save_npz({"a": frit.ones(2), "b": frit.ones(2).bfloat16()}, tmp_path / "x")
    assert (list(frit.load_npz(tmp_path / "x")), len(list(tmp_path.iterdir()))) == (["x"], 1)


def test_an_npz_file_may_also_hold_strings(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", names=np.array(["a", "b"]), x=np.arange(2))
    arrays = frit.load_npz(tmp_path / "a.npz")
    assert list(arrays) == ["x"] and arrays["x"].tolist() == [0, 1]
    with pytest.raises(frit.FileError, match=r"names.*<U1"):
        arrays["names"]
