"""The trainer, its checkpoints and its event files."""

import contextlib
import gc
import itertools
import math
import os
import pty
import random
import re
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import pytest
import torch

import frit
import training_job
from frit import nn
from frit.data import DataLoader, TensorDataset
from frit.optim import lr_scheduler
from support import assert_close, assert_equal, counting, run_python, to_frit
from training_job import classify, job

OUTPUTS = ["best.safetensors", "checkpoint.safetensors"]


def outputs(folder):
    return [(folder / name).read_bytes() for name in OUTPUTS]


def mlp(nn):
    return nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))


@pytest.mark.parametrize("accumulate", [1, 3])
def test_trainer_follows_a_pytorch_loop_on_whole_batches(device, accumulate):
    inputs, labels = torch.randn(27, 6), torch.randint(3, (27,))
    net, reference = mlp(nn), mlp(torch.nn)
    net.load_state_dict({name: to_frit(value) for name, value in reference.state_dict().items()})
    optimizer = frit.optim.SGD(net.parameters(), 0.5, 0.9)
    schedules = dict(step_scheduler=lr_scheduler.LinearLR(optimizer), epoch_scheduler=lr_scheduler.StepLR(optimizer, 1))
    trainer = frit.Trainer(net, optimizer, classify, epochs=2, accumulate=accumulate, max_grad_norm=0.7, **schedules)
    parts = [slice(17), slice(17, None)]
    result = trainer.fit(*(DataLoader(TensorDataset(to_frit(inputs[p]), to_frit(labels[p])), 4) for p in parts))

    inputs, history = inputs.double(), []
    descent = torch.optim.SGD(reference.double().parameters(), 0.5, 0.9)
    each_step, each_epoch = torch.optim.lr_scheduler.LinearLR(descent), torch.optim.lr_scheduler.StepLR(descent, 1)
    for _ in range(2):
        means = {"loss": 0, "accuracy": 0}
        for rows in torch.arange(17).split(4 * accumulate):
            descent.zero_grad()
            loss = torch.nn.functional.cross_entropy(logits := reference(inputs[rows]), labels[rows])
            loss.backward()
            torch.nn.utils.clip_grad_norm_(reference.parameters(), 0.7)
            descent.step()
            means["lr"] = descent.param_groups[0]["lr"]
            each_step.step()
            means["loss"] += loss.item() * len(rows) / 17
            means["accuracy"] += (logits.argmax(1) == labels[rows]).sum().item() / 17
        each_epoch.step()
        logits = reference(inputs[17:])
        means["val_loss"] = torch.nn.functional.cross_entropy(logits, labels[17:]).item()
        means["val_accuracy"] = (logits.argmax(1) == labels[17:]).sum().item() / 10
        history.append(pytest.approx(means, rel=1e-5))
    assert result.history == history and result.steps == 2 * math.ceil(5 / accumulate)
    assert optimizer.param_groups[0]["lr"] == pytest.approx(descent.param_groups[0]["lr"])
    for name, value in net.state_dict().items():
        assert_close(value, reference.state_dict()[name])


@pytest.mark.parametrize("options", [{}, {"accumulate": 2, "autocast": frit.float16, "max_grad_norm": 1.0}], ids=str)
def test_steps_do_not_wait_and_build_no_plan(device, options):
    net, seen = mlp(nn), []
    optimizer = frit.optim.AdamW(net.parameters())
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 40)

    def watched(net, batch):
        seen.append(frit.stats())
        return classify(net, batch)

    loader = DataLoader(TensorDataset(frit.randn(160, 6), frit.randint(0, 3, (160,))), 4, shuffle=True)
    with counting() as grown:
        frit.Trainer(net, optimizer, watched, step_scheduler=scheduler, **options).fit(loader)
    first, last = seen[12], seen[38]
    assert (last.waits, last.plans_built, last.kernels_compiled) == (
        first.waits,
        first.plans_built,
        first.kernels_compiled,
    )
    assert last.plans_run - first.plans_run == 26
    assert (grown.waits, grown.cpu_fallbacks) == (4, 0)  # Two metrics, after the first step and the last.


def scripted(scores, **options):
    """A trainer whose one weight counts the epochs, and whose metric "score" follows a script."""
    net = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(net.weight)

    def loss(net, batch):
        assert batch is None
        return -net.weight.sum(), {"score": frit.asarray(scores[round(net.weight.item())])}

    options = {"epochs": len(scores), "monitor": "score"} | options
    return frit.Trainer(net, frit.optim.SGD(net.parameters(), 1), loss, **options)


@pytest.mark.parametrize(
    ("scores", "options", "epochs", "best"),
    [
        ([3.0, 2, 2, 1, 1, 5, 0], {}, 6, 4),
        ([3.0, 2.5, 2.25, 0], {"min_delta": 1}, 3, 1),
        ([math.nan, 1, 4, math.nan, 4, 9], {"mode": "max"}, 5, 3),
        ([math.nan] * 3, {}, 2, None),
    ],
)
def test_early_stopping_keeps_the_best_weights_and_survives_restarts(tmp_path, scores, options, epochs, best):
    options |= dict(patience=2, best_weights=tmp_path / "best", checkpoint=tmp_path / "checkpoint")
    for limit in [*range(len(scores)), len(scores), len(scores)]:
        result = scripted(scores, **options, epochs=limit).fit(1)
    assert (len(result.history), result.best_epoch, result.stopped_early) == (epochs, best, True)
    assert (frit.load(tmp_path / "best")["weight"].item() if (tmp_path / "best").exists() else None) == best


def test_validation_restores_each_modules_mode_and_weights_its_batches():
    net, modes = nn.Sequential(nn.Linear(1, 1), nn.Dropout()), []
    net[1].eval()

    def loss(net, batch):
        modes.append((net.training, net[1].training, frit.is_grad_enabled()))
        return frit.BatchLoss(net(batch[0]).sum() * 0 + batch[1].mean(), weight=batch[0].sum().item())

    loader = DataLoader(TensorDataset(frit.asarray([[1.0], [3.0]]), frit.asarray([8.0, 4.0])))
    trainer = frit.Trainer(net, frit.optim.SGD(net.parameters()), loss, epochs=2)
    assert trainer.fit(loader, loader).history[-1] == {"loss": 5, "val_loss": 5, "lr": 1e-3}
    assert modes == ([(True, False, True)] * 2 + [(False, False, False)] * 2) * 2
    assert trainer.evaluate(loader) == {"loss": 5} and net.training


class Averaged(frit.optim.Optimizer):
    """An optimizer in Python, with tensors and plain values as its state."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr, "name": "averaged"})

    @frit.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in group["params"]:
                state = self.state[param]
                state["count"] = state.get("count", 0) + 1
                state["total"] = state.get("total", 0) + param.grad
                param.sub_(state["total"] * (group["lr"] / state["count"]))


def stopped_at_every_call(folder, every, **options):
    """Runs the job to its end in new trainers, each of which is stopped by its loss function."""
    for seed in itertools.count():
        calls, trainers = itertools.count(1), []

        def loss(net, batch, calls=calls, trainers=trainers):
            if next(calls) == every:
                trainers[0].stop()
            return classify(net, batch)

        _, trainer, data = job(folder, seed, loss, **options)
        trainers.append(trainer)
        if not (result := trainer.fit(*data)).interrupted:
            return result, seed


@pytest.mark.parametrize("optimizer_type", [frit.optim.AdamW, Averaged])
def test_stopped_training_ends_bit_identical(device, tmp_path, optimizer_type):
    _, trainer, data = job(tmp_path / "whole", optimizer_type=optimizer_type)
    expected = trainer.fit(*data)
    assert expected.history[-1]["loss"] < expected.history[0]["loss"]
    result, restarts = stopped_at_every_call(tmp_path / "broken", 4, optimizer_type=optimizer_type)
    assert restarts >= 8 and result == expected and outputs(tmp_path / "broken") == outputs(tmp_path / "whole")


def test_killed_training_ends_bit_identical(device, tmp_path):
    def start(folder, epochs=10**6):
        command = [sys.executable, training_job.__file__, folder, str(device), str(epochs)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def is_saving(process):
        for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(descriptor).startswith(str(tmp_path / "broken")):
                    return True
        return False

    def finish(folder, epochs):
        with start(folder, epochs) as process:
            assert process.communicate(timeout=300)[1] == b"" and process.returncode == 0

    moments, kills, kills_in_saves = random.Random(0), 0, 0
    while kills < (10 if device.type == "cpu" else 4):
        with start(tmp_path / "broken") as process:
            # The first kill may come before any save. The others wait for step 4, which is past the first epoch.
            assert any(int(step) >= (4 if kills else 1) for step in process.stdout), process.stderr.read()
            time.sleep(moments.uniform(0, 0.005))
            # Every other time, it is frozen again and again until it is caught with a file half written.
            for _ in range(100_000 * (kills % 2)):
                process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if is_saving(process):
                    kills_in_saves += 1
                    break
                process.send_signal(signal.SIGCONT)
                time.sleep(moments.uniform(0, 0.001))
            process.kill()
        kills += 1
    epochs = len(frit.load(tmp_path / "broken" / OUTPUTS[1], "cpu")["trainer.history.loss"]) + 2
    for name in ["broken", "whole"]:
        finish(tmp_path / name, epochs)
    assert kills_in_saves >= 2 and outputs(tmp_path / "broken") == outputs(tmp_path / "whole")
    assert sorted(path.name for path in (tmp_path / "broken").iterdir()) == OUTPUTS


def test_full_disk_is_an_error_and_leaves_the_last_checkpoint_whole(tmp_path):
    _, trainer, data = job(tmp_path, epochs=1)
    trainer.fit(*data)
    before = (tmp_path / OUTPUTS[1]).read_bytes()
    script = f"""
        import pathlib, resource, sys
        sys.path.insert(0, {str(Path(training_job.__file__).parent)!r})
        import training_job
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        training_job.main(pathlib.Path({str(tmp_path)!r}), "cpu", 2)
    """
    assert re.search("FileError: save: '.*checkpoint.safetensors': File too large", run_python(script).stderr)
    assert (tmp_path / OUTPUTS[1]).read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    _, trainer, data = job(tmp_path, epochs=1)
    trainer.fit(*data)
    path = tmp_path / OUTPUTS[1]
    good, metadata = frit.load(path), frit.safetensors_info(path).metadata
    assert metadata == {"frit_checkpoint_version": "1"}
    cases = [
        (good, {}, {}, "not a checkpoint"),
        (good, {"frit_checkpoint_version": "2"}, {}, "version 2"),
        (good, metadata, {"accumulate": 2}, "12 batches in an epoch and 5 in a step, not 12 and 2"),
        (good, metadata, {"epoch_scheduler": None}, "with a schedule as epoch_scheduler"),
        (good, metadata, {"optimizer_type": frit.optim.SGD}, "does not fit the optimizer"),
        (good | {"model.centre": frit.zeros(2)}, metadata, {}, r"centre has shape \[2\]"),
        (good | {"trainer.batch": frit.asarray(13)}, metadata, {}, "batch 13 of 12"),
        (good | {"random": frit.zeros(2)}, metadata, {}, "'random'"),
    ]
    for tensors, notes, options, message in cases:
        frit.save(tensors, path, notes)
        net, trainer, data = job(tmp_path, 1, **options)
        before, contents = net.state_dict(), path.read_bytes()
        with pytest.raises(frit.FileError, match=f"(?s)checkpoint.safetensors.*{message}"):
            trainer.fit(*data)
        assert path.read_bytes() == contents
        for name, value in net.state_dict().items():
            assert_equal(value, before[name])


def test_error_in_validation_keeps_the_epochs_training(tmp_path):
    def faulty(net, batch):
        return classify(net, batch) if net.training else 1 / 0

    net, trainer, data = job(tmp_path, loss=faulty)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(*data)
    assert net.training and frit.load(tmp_path / OUTPUTS[1])["trainer.batch"].item() == 12


BAD_TRAINERS = [
    ({"accumulate": 0}, "accumulate is 0"),
    ({"autocast": frit.float32}, "bfloat16 or float16"),
    ({"checkpoint": None, "checkpoint_every": 5}, "needs a file"),
    ({"checkpoint": "."}, "not a regular file"),
    ({"mode": "max"}, "ReduceLROnPlateau differ"),
    ({"monitor": "val_acc"}, "the metrics are accuracy, loss, lr, val_accuracy, val_loss"),
    ({"loss": lambda net, batch: net(batch[0])}, "one floating-point number"),
    ({"loss": lambda net, batch: (net(batch[0]).sum(), {"loss": batch[1]})}, "'loss' is taken"),
    ({"loss": lambda net, batch: (net(batch[0]).sum(), {}, 0)}, "weight 0"),
]


@pytest.mark.parametrize(("options", "message"), BAD_TRAINERS, ids=[row[1] for row in BAD_TRAINERS])
def test_bad_trainer_names_the_cause(tmp_path, options, message):
    with pytest.raises(frit.Error, match=message):
        _, trainer, data = job(tmp_path, **options)
        trainer.fit(*data)


def test_callbacks_may_change_the_groups_and_keep_nothing_alive():
    class Owner:
        def __init__(self):
            net = nn.Linear(1, 1)
            self.optimizer = frit.optim.SGD(net.parameters(), 1)
            self.trainer = frit.Trainer(
                net, self.optimizer, lambda net, _: net.bias.sum(), epochs=3, on_epoch=self.halve
            )

        def halve(self, report):
            self.optimizer.param_groups[0]["lr"] /= 2

    owner = Owner()
    assert [metrics["lr"] for metrics in owner.trainer.fit(2).history] == [1, 0.5, 0.25]
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


def curves(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_tensorboard_reads_the_events(tmp_path):
    points = [(0, 1.5), (127, -math.inf), (128, 0.0), (2**40, 2.0**-20)]
    writer = frit.SummaryWriter(tmp_path / "läufe" / "1")
    for step, value in points:
        writer.add_scalar("größe/" + "x" * 200, frit.asarray(value), step)
    assert curves(tmp_path / "läufe" / "1") == {"größe/" + "x" * 200: points}


def test_curves_of_a_crashed_run_have_each_step_once(tmp_path):
    reports = {}

    def crash_once(report):
        is_new = report.step not in reports
        reports[report.step] = report.metrics["loss"]
        if report.step == 5 and is_new:
            raise InterruptedError

    options = dict(log_dir=tmp_path / "logs", log_every=1, on_log=crash_once)
    with pytest.raises(InterruptedError):
        _, trainer, data = job(tmp_path, **options)
        trainer.fit(*data)
    _, trainer, data = job(tmp_path, **options)
    history = trainer.fit(*data).history
    found = curves(tmp_path / "logs")
    assert found["step/loss"] == [(step, pytest.approx(reports[step])) for step in range(1, 10)]
    assert found["epoch/val_loss"] == [(3 * n + 3, pytest.approx(history[n]["val_loss"])) for n in range(3)]


def test_progress_bar_shows_rate_and_time_left_as_text():
    screen, terminal = pty.openpty()
    script = "import frit\nwith frit.ProgressBar('a\\x1b[2J', 8, initial=1) as bar: bar.set_note('note'); bar.update(4)"
    subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True)
    shown = os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    assert re.search(r"a\\x1b\[2J \[#{10}\.{10}\] 4/8  [\d.]+[kMG]? it/s  0:\d\d left  note", shown)
    assert shown.endswith("\r\x1b[K") and run_python(script).stderr == ""
