"""`frit inspect`."""

import gzip
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import frit
from support import counting

IMAGES = Path(__file__).parents[2] / "cpp" / "images"


def test_describes_each_format_by_content_without_loading_it(tmp_path):
    def described(write):
        write(path := tmp_path / "file")
        with counting() as grown:
            lines = frit.inspect_file(path).splitlines()
        assert grown.allocations == 0
        return lines

    tensors = {"größe": frit.zeros(500, 600), "a\x1b[2J": frit.asarray(1)}
    table = ["2 tensors, 300001 elements, 1.2 MB", r"  a\x1b[2J  int64 []", "  größe     float32 [500, 600]"]
    assert described(lambda path: frit.save(tensors, path, metadata={"note": "x\n" + "é" * 200})) == [
        *("safetensors", "metadata", rf"  note: x\x0a{'é' * 99}... (402 bytes)"),
        *table,
    ]
    assert described(lambda path: frit.save_npz(tensors, path, compressed=True)) == ["NumPy archive", *table]
    assert described(lambda path: frit.save_npy(frit.zeros(2, 3), path)) == ["NumPy array: float32 [2, 3], 24 bytes"]
    idx = struct.pack(">HBBII", 0, 8, 2, 50, 40) + bytes(2000)
    assert described(lambda path: path.write_bytes(idx)) == ["IDX array: uint8 [50, 40], 2.0 kB"]
    assert described(lambda path: path.write_bytes(gzip.compress(idx))) == ["IDX array, gzip: uint8 [50, 40], 2.0 kB"]

    def write_records(path):
        with frit.data.RecordWriter(path) as writer:
            for i in range(5):
                writer.append(np.zeros((3, i), np.uint8), i)

    assert described(write_records) == [
        "record file, version 1: 5 records",
        "  record 0: input uint8 [3, 0], target int64 []",
        "  record 4: input uint8 [3, 4], target int64 []",
    ]
    assert frit.inspect_file(IMAGES / "palette.png") == "PNG image, palette, 4-bit: 28 x 20 pixels\n"
    assert frit.inspect_file(IMAGES / "turned.jpg").splitlines() == [
        "JPEG image, RGB, 8-bit, progressive: 28 x 20 pixels",
        "  EXIF orientation 6: upright, it is 20 x 28",
    ]


def test_sharded_sets_and_checkpoints(tmp_path):
    frit.save_sharded({"a": frit.zeros(4), "b": frit.zeros(4)}, tmp_path, max_shard_bytes=16)
    lines = frit.inspect_file(tmp_path / "model.safetensors.index.json").splitlines()
    assert lines == frit.inspect_file(tmp_path).splitlines()
    assert lines[:2] == ["safetensors, 2 shards", "  'model-00001-of-00002.safetensors'"]
    assert "2 tensors, 8 elements, 32 bytes" in lines
    frit.save({}, tmp_path / "last", metadata={"frit_checkpoint_version": "1"})
    assert frit.inspect_file(tmp_path / "last").startswith("training checkpoint")


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.txt", b"some words", "none of the formats"),
        ("a\x1b.bin", b"", r"a\x1b.bin"),
        ("a.safetensors", b"version https://git-lfs", "git lfs pull"),
        ("a.png", (IMAGES / "palette.png").read_bytes()[:20], "truncated"),
    ],
)
def test_the_program_names_what_it_cannot_describe(name, contents, message, tmp_path):
    (tmp_path / name).write_bytes(contents)
    done = subprocess.run(["frit", "inspect", tmp_path / name], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


def test_the_program_prints_the_description():
    path = IMAGES / "turned.jpg"
    assert subprocess.check_output(["frit", "inspect", path], text=True) == frit.inspect_file(path)
