"""The frit program and the example, run as a user would."""

import gzip
import os
import pty
import re
import signal
import subprocess
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import frit

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "examples" / "data" / "fashion-mnist"


def run(*command, **options):
    return subprocess.run(
        [str(part) for part in command], capture_output=not options, text=True, timeout=600, **options
    )


def test_devices_says_why_a_kind_is_missing():
    listed = run("frit", "devices").stdout
    assert re.match(r"cpu .*\n(cuda +not available: .+\n|(cuda:\d+ .+\n)+)(vulkan:\d+ .+\n)+webgpu:0 ", listed)


def test_example_learns_and_saves(tmp_path):
    done = run("train_cnn", "--device", "cpu", "--epochs", 4, "--save", tmp_path / "net.safetensors")
    assert float(re.fullmatch(r"test accuracy (0\.\d{4})", done.stdout.splitlines()[-1])[1]) >= 0.83
    assert done.stderr == "" and load_file(tmp_path / "net.safetensors")["conv2.weight"].shape == (64, 32, 3, 3)


def test_example_reads_unpacked_files_and_draws_a_bar_on_a_terminal(device, tmp_path):
    for packed in SAMPLE.glob("*.gz"):
        data = gzip.decompress(packed.read_bytes())
        size = 16 + 8 * 784 if "images" in packed.name else 16
        (tmp_path / packed.stem).write_bytes(data[:4] + (8).to_bytes(4) + data[8:size])
    screen, terminal = pty.openpty()
    done = run(
        "train_cnn", "--device", device, "--epochs", 1, "--data", tmp_path, stdout=subprocess.PIPE, stderr=terminal
    )
    assert done.returncode == 0 and "with 8 images" in done.stdout
    assert b"[####" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "abacus"], "unknown device 'abacus'"),
        (["--data", "nowhere"], "nowhere/train-images"),
        (["--save", "nowhere/net"], "folder does not exist"),
        (["--epochs", "many"], "--epochs"),
    ],
)
def test_example_reports_bad_input(arguments, message):
    done = run("train_cnn", *arguments)
    assert done.returncode > 0 and message in done.stderr


@pytest.mark.parametrize(
    "command", [["train_cnn", "--epochs", "4"], ["train_gpt", "--steps", "20", "--sample", "20"]], ids=lambda c: c[0]
)
def test_ctrl_c_saves_and_the_run_goes_on_to_the_same_end(command, tmp_path):
    options = dict(cwd=tmp_path, env=os.environ | {"FRIT_DETERMINISTIC": "1"}, stdout=subprocess.PIPE)
    (tmp_path / "text").write_text("a short text")
    for packed in SAMPLE.glob("*.gz"):
        data = gzip.decompress(packed.read_bytes())
        size = 16 + 1000 * 784 if "images" in packed.name else 1008
        (tmp_path / packed.stem).write_bytes(data[:4] + (1000).to_bytes(4) + data[8:size])
    command = [*command, "--device", "cpu", *(["--data", "."] if command[0] == "train_cnn" else ["--text", "text"])]
    with subprocess.Popen(command, text=True, **options) as process:
        assert any("loss" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        advice = process.stdout.read()
    assert process.returncode == 130
    saved = re.search(r"stopped and saved.* --checkpoint (\S+)", advice)[1]
    resumed, whole = (run(*command, "--checkpoint", name, **options) for name in (saved, "whole"))
    assert 0 < resumed.stdout.count("loss") < whole.stdout.count("loss")
    assert (tmp_path / saved).read_bytes() == (tmp_path / "whole").read_bytes()


def test_gpt_example_learns_any_bytes_and_prints_text(tmp_path):
    (tmp_path / "mötley text").write_bytes(b"\xef\xbb\xbfab\xc3\xa9\xff\x00\x1b[2J\r\n" * 2)
    done = run("train_gpt", "--device", "cpu", "--text", tmp_path / "mötley text", "--steps", 20, "--sample", 25)
    losses = [float(loss) for loss in re.findall(r"^step \d+  loss (\S+)  \d+ tokens/s$", done.stdout, re.MULTILINE)]
    assert done.returncode == 0 and len(losses) == 20 and losses[0] > 5 and losses[-1] < 1
    assert "abé" in done.stdout.split("sample:\n")[1] and not set(done.stdout) & set("\x00\x1b")


@pytest.mark.parametrize("dtype", ["bf16", "f16", "auto"])
def test_gpt_example_reads_the_manual_in_mixed_precision(dtype):
    done = run("train_gpt", "--device", "cpu", "--dtype", dtype, "--steps", 1, "--sample", 1)
    assert done.returncode == 0 and re.search(r"step 1  loss 5\.\d+ .*\nsample:\n#", done.stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--text", "nowhere"], "cannot read 'nowhere'"),
        (["--text", "."], "a folder"),
        (["--text", os.devnull], "fewer than two bytes"),
        (["--size", "huge"], "--size"),
        (["--dtype", "int8"], "--dtype"),
        (["--device", "cuda:99"], "cuda:99"),
    ],
)
def test_gpt_example_reports_bad_input(arguments, message):
    done = run("train_gpt", *arguments)
    assert done.returncode > 0 and message in done.stderr


def test_the_control_loop_learns_from_the_other_thread():
    """How many ticks that takes depends on the two threads' shares of the machine. Untrained, the error is 0.55."""
    runs = (run("control_loop", "--ticks", ticks).stdout for ticks in (100_000, 1_000_000, 10_000_000))
    pattern = r"median [\d.]+ us, 99.9th percentile [\d.]+ us, error at the end ([\d.]+)\n"
    assert any(float(re.fullmatch(pattern, output)[1]) < 0.2 for output in runs)


def test_the_program_alone_lists_its_commands_and_has_the_packages_version():
    done = run("frit")
    assert done.returncode != 0 and "List the devices" in done.stderr
    assert run("frit", "--version").stdout == f"{frit.__version__}\n"
