"""Architectures of transformers and timm, drawn by a seed, train on frit's PyTorch device as on PyTorch's CPU."""

import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from architectures import draw, training, verdicts
from architectures.isolation import isolated
from architectures.specimen import Specimen
from support import is_software

SAMPLE = {"transformers": 3, "timm": 1}
WITH_TIES = {"transformers/deepseek_v32"}  # It takes `topk` of equal scores, and PyTorch leaves that choice open.


def sweep(*arguments):
    """In a process of its own, since importing frit.torch changes PyTorch for every other test."""
    paths = [str(Path(draw.__file__).parents[1]), *filter(None, [os.getenv("PYTHONPATH")])]
    command = [sys.executable, "-m", "architectures", "--processes", "2", *arguments]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def drawn(library):
    return [name for name in draw.stored_names() if name.startswith(f"{library}/") and name not in WITH_TIES]


def sample():
    return [name for library, count in SAMPLE.items() for name in drawn(library)[:count]]


def test_the_first_of_the_draw_train_as_in_pytorch():
    sweep("--device", "cpu", *sample())


@pytest.mark.sweep
@pytest.mark.parametrize("library", draw.COUNTS)
def test_the_whole_draw_trains_as_in_pytorch(library, device):
    # A software GPU would compile kernels for hours.
    sweep("--device", str(device), *drawn(library)[: SAMPLE[library] if is_software(device) else None])


def test_the_draw_is_whole():
    assert Counter(name.partition("/")[0] for name in set(draw.stored_names())) == draw.COUNTS


@pytest.mark.parametrize("field", ["losses", "gradients", "movements"])
def test_an_error_of_a_few_hundredths_is_a_mismatch(field):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2))
    specimen = Specimen(model, {"x": torch.randn(4, 8)}, lambda net, inputs: net(inputs["x"]).square().mean(), "")
    reference = training.train(specimen)
    assert verdicts.comparison(specimen, training.train(specimen, nudge_seed=0), reference)[0] == "pass"
    for factor in (1.03, float("nan")):
        wrong, place = getattr(reference, field).copy(), 2 if field == "losses" else "0.bias"
        wrong[place] = wrong[place] * factor
        assert verdicts.comparison(specimen, replace(reference, **{field: wrong}), reference)[0] == "mismatch"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_crash_or_a_hang_costs_one_result():
    calls = {"crash": lambda: os._exit(3), "hang": lambda: os.read(os.pipe()[0], 1), "fine": lambda: ("pass", "")}
    assert list(isolated(lambda name: calls[name](), calls, processes=3, seconds=1)) == [
        ("crash", ("error", "the process ended with status 3")),
        ("hang", ("error", "no result after 1 s")),
        ("fine", ("pass", "")),
    ]
