"""Record files, against the format's own words."""

import struct

import numpy as np
import pytest

import frit
from frit.data import DataLoader, RecordDataset, RecordWriter
from support import run_python, values

TAGS = {"float32": 0, "float16": 1, "int64": 20, "uint8": 21}


def tensor_bytes(array):
    head = struct.pack(f"<{array.ndim + 2}I", array.ndim, *array.shape, TAGS[array.dtype.name])
    return head + array.tobytes() + bytes(-array.nbytes % 4)


def file_bytes(records):
    starts = np.cumsum([64, *map(len, records)]).tolist()
    index = b"".join(struct.pack("<QQ", start, len(record)) for start, record in zip(starts, records, strict=False))
    return struct.pack("<4sIQQ40x", b"RREC", 1, len(records), starts[-1]) + b"".join(records) + index


EXAMPLES = [
    (np.arange(6, dtype=np.float32).reshape(2, 3).T, np.array([1.5, 2, 3], np.float16)),
    (np.arange(5, dtype=np.uint8), np.array(-7)),
    (np.zeros((0, 3), np.float32), np.array(2, np.float32)),
]
GOOD = file_bytes([tensor_bytes(a) + tensor_bytes(b) for a, b in EXAMPLES])


def test_bytes_go_both_ways(device, tmp_path):
    path = tmp_path / "größe.rrec"
    with RecordWriter(path) as writer:
        for a, b in EXAMPLES:
            writer.append(frit.asarray(a.T).T if a.ndim == 2 else a, b)
    assert path.read_bytes() == GOOD
    for ours, expected in zip(RecordDataset(path), EXAMPLES, strict=True):
        for a, b in zip(ours, expected, strict=True):
            np.testing.assert_array_equal(a.numpy(), b, strict=True)


def test_every_dtype_and_a_loader(tmp_path):
    path = tmp_path / "a.rrec"
    with RecordWriter(path) as writer:
        for dtype in frit.DType:
            writer.append(frit.asarray([1, 0, 1], dtype=dtype), dtype.value)
    for (x, _), dtype in zip(RecordDataset(path), frit.DType, strict=True):
        assert x.dtype == dtype and values(x).tolist() == [1, 0, 1]
    dataset = RecordDataset(path, lambda x: x != 0)
    RecordWriter(path).finish()  # What is open keeps the old contents.
    ((x, y),) = DataLoader(dataset, 20, num_workers=2)
    assert (x.tolist(), y.tolist(), len(RecordDataset(path))) == ([[True, False, True]] * 17, list(range(17)), 0)


def test_an_unfinished_writer_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.rrec"
    path.write_bytes(GOOD)
    with pytest.raises(frit.ShapeError, match="32 bits"), RecordWriter(path) as writer:
        writer.append(1, 2)
        writer.append(frit.zeros(0, 2**32), 2)
    with pytest.raises(frit.ValueError, match="closed"):
        writer.finish()
    program = f"""
        import resource, frit
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        writer = frit.data.RecordWriter({str(path)!r})
        for call in (lambda: writer.append(frit.zeros(10_000), 0), writer.finish):
            try:
                call()
            except frit.Error as error:
                print(type(error).__name__)
    """
    assert run_python(program).stdout.split() == ["FileError", "ValueError"]
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], GOOD)


def patched(at, layout, *numbers):
    contents = bytearray(GOOD)
    struct.pack_into(layout, contents, at, *numbers)
    return bytes(contents)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not a record file"),
        (GOOD[:40], "header ends too early"),
        (GOOD[:-1], "index of 3 records lies beyond"),
        (patched(4, "<I", 2), "version 2"),
        (patched(8, "<QQ", 0, 0), "may not have finished"),
        (patched(8, "<Q", 2**60), "lies beyond"),
        (patched(8, "<Q", 2), "16 bytes follow the index"),
        (patched(-16, "<QQ", 100, 2**64 - 50), "record 2 is damaged: the index puts it outside"),
        (patched(-24, "<Q", 4), "record 1 is damaged: its input ends too early"),
        (patched(-24, "<Q", 40), "record 1 is damaged: 4 bytes follow"),
        (patched(64, "<I", 2**31), "record 0 is damaged: its input has 2147483648 dimensions"),
        (patched(68, "<II", 2**31, 2**31), "record 0 .* impossible shape"),
        (patched(68, "<II", 2**20, 2**20), "record 0 .* takes 4398046511104 bytes"),
        (patched(76, "<I", 2), "record 0 .* unknown dtype tag 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(contents, message, tmp_path):
    (path := tmp_path / "bad.rrec").write_bytes(contents)
    with pytest.raises(frit.FileError, match=f"bad.rrec.*{message}"):
        list(DataLoader(RecordDataset(path), num_workers=2))


def test_a_file_that_is_shortened_while_open_raises(tmp_path):
    with frit.data.RecordWriter(tmp_path / "a.rrec") as writer:
        writer.append(frit.ones(1 << 16), frit.ones(1))
    records = frit.data.RecordDataset(tmp_path / "a.rrec")
    (tmp_path / "a.rrec").write_bytes(b"")
    with pytest.raises(frit.FileError, match="truncated"):
        records[0]
