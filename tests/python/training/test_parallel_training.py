"""Data, tensor and pipeline parallelism, under mpirun."""

import functools
import json
import re
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import frit
import ranks_training as programs
from ranks_support import HERE, launch, passes
from support import sampled


@pytest.mark.parametrize(
    ("ranks", "layout", "variant"),
    [
        (None, "shard", "plain"),
        (3, "data", "accumulate"),
        (4, "shard", "checkpoints"),
        (2, "shard", "bfloat16"),
        (3, "pipeline=3", "float16"),
        (4, "tensor=2,pipeline=2", "checkpoints"),
        (8, "tensor=2,pipeline=2", "accumulate"),
        (8, "tensor=2,pipeline=2,shard", "accumulate"),
    ],
)
def test_trainer_follows_one_process(ranks, layout, variant):
    passes(ranks, programs.follows_one_process, layout, variant)


def test_ranks_that_share_a_device(device, request):
    cases = [(2, "shard"), (2, "data"), (4, "tensor=2,pipeline=2"), (1, "data"), (1, "shard")]
    if request.node.callspec.params["device"] in request.config.sampled_devices:
        passes(3, programs.pipeline, device=device)
        return
    for ranks, layout in cases:
        passes(ranks, programs.follows_one_process, layout, device=device)


@pytest.mark.parametrize(
    "name", ["data_parallel", "sharded_module", "parallel_layers", "pipeline", "seeds", "bad_label"]
)
def test_each_kind(name):
    passes(3, getattr(programs, name))


def test_the_cpp_interface():
    done = launch(3, "frit_tests", "--gtest_filter=Distributed.*", "--gtest_color=no")
    assert done.returncode == 0 and done.stdout.count("PASSED  ] 4 tests") == 3, done.stdout + done.stderr


def test_buckets_overlap_the_backward_pass(tmp_path):
    passes(2, programs.overlaps, tmp_path)


def test_sharding_saves_memory():
    def measured(ranks, kind):
        lines = re.findall(r"kept (\d+) peak (\d+)", passes(ranks, programs.memory, kind))
        return np.array(lines, float).max(0)

    kept, peak = measured(4, "sharded") / measured(None, "whole")
    assert kept <= 0.3 and peak <= 0.35


def test_checkpoints_resume_in_another_layout_and_merge(tmp_path):
    layouts = [(3, "shard"), (4, "tensor=2,pipeline=2"), (None, "data"), (2, "data"), (4, "tensor=2,shard")]
    for epoch, (ranks, layout) in enumerate(layouts, 1):
        passes(ranks, programs.resumes, layout, epoch, tmp_path)
    run, merged, weights = (tmp_path / f"{name}.safetensors" for name in ("run", "merged", "weights"))
    assert len(list(tmp_path.glob("*.pieces/*"))) == 4
    assert launch(None, "frit", "merge", run, merged).returncode == 0
    assert launch(None, "frit", "merge", run, weights, "--weights").returncode == 0
    assert "replace the checkpoint" in launch(None, "frit", "merge", run, run, "--weights").stderr
    assert "is no checkpoint" in launch(None, "frit", "merge", weights, merged, "--weights").stderr
    best = load_file(tmp_path / "best.safetensors")
    assert load_file(weights).keys() == best.keys()
    assert all(np.array_equal(value, best[name]) for name, value in load_file(weights).items())
    shutil.rmtree(f"{run}.pieces")
    with pytest.raises(frit.FileError, match="is missing; the file and that folder belong together"):
        frit.load(run)
    merged.replace(run)
    passes(2, programs.resumes, "pipeline=2", 6, tmp_path)


def test_checkpoints_in_a_loop_of_ones_own(tmp_path):
    passes(4, programs.own_loop, "tensor=2,pipeline=2", tmp_path)


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ([{"flat": [0, 3]}, {"flat": [3, 6]}], None),
        ([{"flat": [0, 3]}, {"flat": [4, 7]}], "outside its tensor"),
        ([{"flat": [0, 3]}, {"flat": [3, 5]}], "do not fit together"),
        ([{"flat": [0, 3]}, {"flat": [-3, 0]}], "damaged"),
        ([{"flat": [0, 3]}, {"axis": 2, "slices": [[0, 1]]}], "outside its tensor"),
        ([{"flat": [0, 3]}, {"flat": [2, 5]}], "overlap"),
        ([{"flat": [0, 3]}], "have 3 elements, not 6"),
    ],
)
def test_the_format_of_pieces(tmp_path, regions, message):
    path = tmp_path / "x"
    save_file({}, path, {"frit_pieces": json.dumps({"version": 1, "id": 7, "ranks": [*range(len(regions))]})})
    (tmp_path / "x.pieces").mkdir()
    for rank, region in enumerate(regions):
        described = {"frit_regions": json.dumps({"w": {"shape": [2, 3]} | region})}
        save_file({"w": np.arange(3) + 3 * rank}, tmp_path / f"x.pieces/7-rank-{rank}.safetensors", described)
    if message is None:
        assert frit.load(path)["w"].tolist() == [[0, 1, 2], [3, 4, 5]]
        assert "frit_pieces" in safe_open(path, "numpy").metadata()
    else:
        with pytest.raises(frit.FileError, match=message):
            frit.load(path)


@functools.cache
def gpt_losses(ranks, flags, device):
    text = HERE.parents[2] / "LICENSE"
    done = launch(ranks, "train_gpt", "--device", device, "--text", text, "--steps", 20, "--sample", 2, *flags.split())
    assert done.returncode == 0 and done.stdout.count("training on") == done.stdout.count("sample:") == 1, done.stderr
    return [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]


@pytest.mark.parametrize(
    ("ranks", "flags"),
    sampled(
        [
            *((n, f"--{kind}-parallel {n}") for kind in ("data", "tensor", "pipeline") for n in (2, 3, 4)),
            *((n, "--shard") for n in (2, 3, 4)),
            (8, "--data-parallel 2 --tensor-parallel 2 --pipeline-parallel 2 --micro-batches 3"),
            (8, "--data-parallel 2 --tensor-parallel 2 --pipeline-parallel 2 --shard"),
        ],
        {0, 13},
    ),
)
def test_gpt_follows_one_process(ranks, flags):
    expected = gpt_losses(None, "", "cpu")
    assert len(expected) == 20 and expected[-1] < expected[0] - 2
    np.testing.assert_allclose(gpt_losses(ranks, flags, "cpu"), expected, rtol=0, atol=1e-4)


def test_gpt_says_how_many_ranks_it_needs():
    done = launch(2, "train_gpt", "--tensor-parallel", 4)
    assert done.returncode != 0 and "do not divide the world's 2" in done.stderr


def test_cnn_learns_on_three_ranks(tmp_path):
    command = ["train_cnn", "--device", "cpu", "--epochs", 1, "--save", tmp_path / "net"]
    spread, single = (launch(ranks, *command).stdout for ranks in (3, None))
    assert spread.count("\n") == 3 and load_file(tmp_path / "net")["head.bias"].shape == (10,)
    figures = [[float(x) for x in re.findall(r"(?:loss|accuracy) (\S+)", text)] for text in (spread, single)]
    np.testing.assert_allclose(*figures, atol=0.01)
