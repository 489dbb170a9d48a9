"""The pretrained ResNet-18, and the example that fine-tunes it."""

import filecmp
import os
import re
import signal
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import frit
from hub_mock import mock_hub
from support import counting, to_frit
from workloads import models

PRETRAINED = "timm/resnet18.a1_in1k"
COLOURS = {"blau": (40, 60, 200), "grün": (40, 200, 60), "train": (200, 40, 40)}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """The published weights. Seeded ones stand in only where HF_HUB_OFFLINE=1 says that there is no network."""
    try:
        return frit.hub.download(PRETRAINED, "model.safetensors")
    except frit.FileError:
        if os.environ.get("HF_HUB_OFFLINE") != "1":
            raise
    torch.manual_seed(0)
    net = models.resnet(torch.nn, 18)
    for _ in range(30):  # For running statistics.
        net(torch.randn(4, 3, 64, 64))
    net.fc.weight.data *= 4  # Spreads the logits, as training does.
    path = tmp_path_factory.mktemp("seeded") / "model.safetensors"
    save_file(net.state_dict(), path)
    return path


def test_pretrained_logits_match_pytorch(device, weights):
    ours, theirs = frit.models.resnet(18).eval(), models.resnet(torch.nn, 18).eval()
    ours.load_state_dict(frit.load(weights))
    theirs.load_state_dict(load_file(weights))
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 14, 14), 224, mode="bicubic")
    with frit.no_grad(), counting() as grown:
        logits = ours(to_frit(images)).numpy()
    expected = theirs.double()(images.double()).numpy(force=True)
    assert np.ptp(expected) > 0.5 and np.abs(logits - expected).max() < 1e-3 and grown.cpu_fallbacks == 0


def write_photos(root, count, classes=COLOURS):
    from PIL import Image

    noise = np.random.default_rng(count)
    for name in classes:
        (root / name).mkdir(parents=True)
        (root / name / ".DS_Store").write_bytes(b"\0")
        for number in range(count):
            pixels = noise.normal(COLOURS[name], 20, (40 + number, 50, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number}.{'JPG' if number % 2 else 'png'}")


def command(data, *arguments):
    small = ["--device", "cpu", "--size", "32", "--batch-size", "12", "--lr", "3e-3"]
    return ["finetune_resnet", "--data", data, *small, *arguments]


def run(folder, *arguments):
    return subprocess.run(command(*arguments), cwd=folder, capture_output=True, text=True, timeout=600)


def test_example_downloads_learns_and_goes_on_after_ctrl_c(weights, monkeypatch, tmp_path):
    write_photos(tmp_path / "photos", 15)
    monkeypatch.setenv("FRIT_DETERMINISTIC", "1")
    with mock_hub(monkeypatch, tmp_path / "home", PRETRAINED, {"model.safetensors": weights.read_bytes()}):
        whole = run(tmp_path, "photos", "--epochs", "3", "--out", "whole")
        assert whole.stderr == "" and "36 photos of 3 classes, and 9 for validation" in whole.stdout
        assert whole.stdout.count("\nepoch ") == 3 and float(whole.stdout.split()[-1]) > 0.85

        with subprocess.Popen(command("photos", "--epochs", "3"), cwd=tmp_path, stdout=subprocess.PIPE) as process:
            assert any(line.startswith(b"epoch 1") for line in process.stdout)
            process.send_signal(signal.SIGINT)
            assert b"stopped and saved" in process.stdout.read() and process.wait() == 130
        assert "another --out" in run(tmp_path, "photos", "--epochs", "3", "--seed", "1").stderr
        resumed = run(tmp_path, "photos", "--epochs", "3", "--workers", "0")
    assert resumed.stdout.startswith("resuming") and "epoch 1 " not in resumed.stdout
    for name in ["model.safetensors", "checkpoint.safetensors"]:
        assert filecmp.cmp(tmp_path / "finetuned" / name, tmp_path / "whole" / name, shallow=False)
    assert (tmp_path / "whole" / "classes.txt").read_text().split() == list(COLOURS)
    models.resnet(torch.nn, 18, 3).load_state_dict(load_file(tmp_path / "whole" / "model.safetensors"))


def test_example_takes_local_weights_and_a_validation_folder(weights, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    write_photos(tmp_path / "photos" / "train", 2)
    write_photos(tmp_path / "photos" / "Val", 1, ["grün"])
    done = run(tmp_path, "photos", "--epochs", "1", "--weights", weights)
    assert "6 photos of 3 classes, and 1 for validation" in done.stdout
    assert re.fullmatch(r"validation accuracy [01]\.0000", done.stdout.splitlines()[-1])

    (tmp_path / "photos" / "train" / "blau" / "0.png").write_bytes(b"\x89PNG\r\n\x1a\n cut")
    for arguments, message in [
        (["nowhere"], "--data"),
        (["photos/Val"], "at least two classes"),
        (["photos"], "HF_HUB_OFFLINE"),
        (["photos", "--weights", weights, "--depth", "34"], "missing: layer1.2.conv1.weight"),
        (["photos", "--weights", weights], "0.png"),
    ]:
        done = run(tmp_path, *arguments, "--out", "failed")
        assert done.returncode > 0 and message in done.stderr
