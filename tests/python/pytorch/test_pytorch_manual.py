"""Runs the examples of the manual that use the PyTorch device."""

import torch

from manual_support import example


def test_readme():
    assert example("README-1", model=torch.nn.Linear(2, 2)).model.weight.device.type == "frit"


def test_the_page():
    run = example("pytorch-1")
    assert run.loss.device.type == "frit" and run.loss.item() < 0.1
