"""Weights between frit and PyTorch: metadata, mapping, shards, ties, and saves that fail."""

import json
import random
import subprocess
import sys
import time

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, load_model, save_file, save_model

import frit
from frit import nn
from support import assert_equal, counting, run_python, to_frit

INDEX = "model.safetensors.index.json"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_metadata_goes_both_ways(tmp_path):
    path, metadata = tmp_path / "weights", {"größe": '"{[\\\n' * 9, "": ""}
    frit.save({"b": frit.ones(2, 3), "a": frit.arange(4)}, path, metadata)
    with safe_open(path, "pt") as file:
        assert file.metadata() == metadata
    save_file(load_file(path), tmp_path / "again", metadata)
    tensors = [("a", frit.int64, (4,)), ("b", frit.float32, (2, 3))]
    assert frit.safetensors_info(tmp_path / "again") == (tensors, metadata, [tmp_path / "again"])
    with pytest.raises(frit.ValueError, match="strings to strings"):
        frit.save({}, path, {"epoch": 3})


def test_loading_maps_the_file_and_never_writes_it(tmp_path):
    path = tmp_path / "weights"
    layer = nn.Linear(512, 512)
    frit.save(layer.state_dict(), path)
    contents, expected = path.read_bytes(), layer.weight.numpy().copy()
    with counting() as grown:
        mapped = frit.load(path, mmap=True)
    assert grown.bytes_in_use == 0
    copied = frit.load(path)
    layer.load_state_dict(mapped)
    mapped["bias"] += 1
    frit.eval()
    assert path.read_bytes() == contents
    frit.save({"other": frit.zeros(1)}, path)
    assert_equal(mapped["weight"], expected)

    path.write_bytes(contents)
    narrow = nn.Linear(512, 512).to(frit.float16)
    for module in (layer, narrow):
        module.load_state_dict(frit.load(path, mmap=True))
    path.write_bytes(b"")  # In place, which would take the pages from a tensor that still used them.
    assert_equal(layer.weight, expected)
    assert_equal(narrow.weight, expected.astype("f2"))
    assert_equal(copied["weight"], expected)


def test_unaligned_tensors_load(device, tmp_path):
    header = b'{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}} '
    assert len(header) % 4
    (tmp_path / "odd").write_bytes(
        len(header).to_bytes(8, "little") + header + torch.tensor([1.5, 2]).numpy().tobytes()
    )
    assert_equal(frit.load(tmp_path / "odd")["a"] * 2, [3, 4])


def test_sharded_sets_go_both_ways(device, tmp_path):
    tensors = {"a": torch.randn(10), "b": torch.randn(10), "c": torch.randn(100), "d": torch.arange(3)}
    folder = tmp_path / "new" / "mödel"
    frit.save_sharded({name: to_frit(x) for name, x in tensors.items()}, folder, max_shard_bytes=80)
    shards = [f"model-0000{number}-of-00003.safetensors" for number in (1, 1, 2, 3)]
    index = {"metadata": {"total_size": 504}, "weight_map": dict(zip("abcd", shards, strict=True))}
    assert json.loads((folder / INDEX).read_text()) == index
    assert all(
        torch.equal(load_file(folder / shard)[name], tensors[name]) for name, shard in index["weight_map"].items()
    )
    assert frit.safetensors_info(folder).metadata == {"format": "pt"}

    # As in Hugging Face's cache: the shards are links to another folder.
    (tmp_path / "snapshot").mkdir()
    for shard, names in [("one", "ad"), ("two", "bc")]:
        save_file({name: tensors[name] for name in names}, tmp_path / shard)
        (tmp_path / "snapshot" / shard).symlink_to(f"../{shard}")
    index = {"weight_map": {"a": "one", "b": "two", "c": "two", "d": "one"}}
    (tmp_path / "snapshot" / "unet.safetensors.index.json").write_text("\ufeff" + json.dumps(index))
    for path in [folder, folder / INDEX, tmp_path / "snapshot"]:
        loaded = frit.load(path)
        assert list(loaded) == list(tensors) and loaded["c"].device == device
        for name, expected in tensors.items():
            assert_equal(loaded[name], expected)


def test_a_sharded_set_replaces_the_one_before(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for value, (limit, count) in enumerate([(8, 3), (8, 3), (16, 2), (99, 1), (8, 3)]):
        frit.save_sharded({name: frit.full(2, float(value)) for name in "abc"}, tmp_path, max_shard_bytes=limit)
        shards = [f"model-{number + 1:05}-of-{count:05}.safetensors" for number in range(count)]
        assert names_in(tmp_path) == ["config.json", *([*shards, INDEX] if count > 1 else ["model.safetensors"])]
        assert [x.tolist() for x in frit.load(tmp_path).values()] == [[value] * 2] * 3


BAD_INDEXES = [
    *(
        ({"a": name}, "not a file inside")
        for name in ["../outside", "sub/../../outside", "/", "..\\outside", "x\0", ""]
    ),
    ({"a": "lost"}, "lost'"),
    ({"a": "shard", "b": "shard"}, "'b' is not in its shard"),
    ({"a": 1}, "not a file name"),
    ([], "no weight_map"),
]


@pytest.mark.parametrize(("weight_map", "message"), BAD_INDEXES, ids=ascii)
def test_bad_index_names_the_cause(tmp_path, weight_map, message):
    (tmp_path / "set").mkdir()
    for path in [tmp_path / "outside", tmp_path / "set" / "shard"]:
        frit.save({"a": frit.ones(1)}, path)
    (tmp_path / "set" / INDEX).write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(frit.FileError, match=message):
        frit.load(tmp_path / "set")


def test_pointer_of_git_lfs_is_named(tmp_path):
    (tmp_path / "weights").write_text("version https://example.invalid/spec/v1\noid sha256:0\nsize 5\n")
    with pytest.raises(frit.FileError, match="git lfs pull"):
        frit.load(tmp_path / "weights")


def tied(nn):
    net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    net[1].weight = net[0].weight
    return net


def test_tied_weights_go_both_ways(tmp_path):
    ours, theirs, path = tied(nn), tied(torch.nn), str(tmp_path / "weights")
    save_model(theirs, path)
    assert len(frit.load(path)) == 3 and ours.load_state_dict(frit.load(path)) == ([], [])
    assert_equal(ours[1].weight, theirs[1].weight)

    ours = tied(nn)
    frit.save_model(ours, path)
    assert list(frit.load(path)) == ["0.bias", "0.weight", "1.bias"]
    load_model(theirs, path)
    assert_equal(ours[0].weight, theirs[1].weight)

    frit.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    ours.load_state_dict(frit.load(path))


def test_mismatch_lists_everything_and_changes_nothing():
    net = nn.Sequential(*tied(nn), nn.Linear(3, 3))
    before = net.state_dict()
    state = {name: frit.rand(*value.shape) for name, value in before.items() if name != "2.weight"}
    state |= {"0.bias": frit.zeros(4), "1.bias": frit.zeros(3, dtype=frit.complex64), "\x1b[2J": frit.zeros(1)}
    with pytest.raises(frit.ValueError) as raised:
        net.load_state_dict(state)
    assert [line.strip() for line in str(raised.value).splitlines()[1:]] == [
        "0.bias has shape [4], not [3]",
        "1.weight differs from 0.weight, to which it is tied; leave one of them out",
        "1.bias is complex64, not float32",
        "missing: 2.weight",
        "unexpected: \\x1b[2J",
    ]
    for name, value in net.state_dict().items():
        assert_equal(value, before[name])


def test_full_disk_leaves_the_old_set_whole(tmp_path):
    frit.save_sharded({"a": frit.ones(2), "b": frit.ones(2)}, tmp_path, max_shard_bytes=1)
    before = names_in(tmp_path)
    script = f"""
        import frit, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        frit.save_sharded({{"a": frit.zeros(2), "b": frit.zeros(1000)}}, {str(tmp_path)!r}, max_shard_bytes=1)
    """
    assert "FileError" in run_python(script).stderr
    assert names_in(tmp_path) == before and frit.load(tmp_path)["a"].all()


SAVES_FOREVER = """
import frit, itertools, sys
for count in itertools.count():
    frit.save_sharded({name: frit.full(50_000, count) for name in "abc"}, sys.argv[1], max_shard_bytes=1)
    print(flush=True)
"""


def test_killed_saves_leave_one_whole_set_and_no_litter(tmp_path):
    moments = random.Random(0)
    for _ in range(8):
        with subprocess.Popen([sys.executable, "-c", SAVES_FOREVER, tmp_path], stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            time.sleep(moments.uniform(0, 0.05))
            process.kill()
        loaded = frit.load(tmp_path)
        assert len(loaded) == 3 and len(frit.unique_values(frit.concat(list(loaded.values())))) == 1
    frit.save_sharded(loaded, tmp_path, max_shard_bytes=1)
    frit.save_sharded(loaded, tmp_path, max_shard_bytes=1)
    assert len(names_in(tmp_path)) == 4
