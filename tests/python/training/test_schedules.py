"""Schedules, and the saved state of optimizers and schedules."""

import pickle

import pytest
import torch

import frit
from frit import nn
from frit.optim import lr_scheduler
from support import assert_close, assert_equal, counting, to_frit

STEPS = 30
METRICS = [5, 4, 4, 4.0001, 4.2, 3, 3, float("nan"), 3, 3, 3, 3, 2.9, 6, 6] * 2


class Both:
    """Two schedules that step side by side."""

    def __init__(self, *parts):
        self.parts = parts
        self.get_last_lr = parts[-1].get_last_lr

    def step(self):
        for part in self.parts:
            part.step()

    def state_dict(self):
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states):
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)


SCHEDULES = {
    "step": lambda s, o: s.StepLR(o, 4),
    "step by gamma": lambda s, o: s.StepLR(o, 1, gamma=0.9),
    "cosine": lambda s, o: s.CosineAnnealingLR(o, STEPS),
    "cosine past its end": lambda s, o: s.CosineAnnealingLR(o, 7, eta_min=0.01),
    "linear": lambda s, o: s.LinearLR(o),
    "linear to zero": lambda s, o: s.LinearLR(o, 1.0, 0.0, 20),
    "lambda": lambda s, o: s.LambdaLR(o, lambda epoch: 1 / (1 + epoch)),
    "lambdas": lambda s, o: s.LambdaLR(o, [lambda epoch: epoch // 3, lambda epoch: 0.9**epoch]),
    "one cycle": lambda s, o: s.OneCycleLR(o, 0.5, STEPS),
    "one cycle in three lines": lambda s, o: s.OneCycleLR(
        o, [0.5, 2.0], None, 8, 4, 0.21, "linear", True, [0.7, 0.8], 0.9, 10.0, 100.0, three_phase=True
    ),
    "one cycle without momentum": lambda s, o: s.OneCycleLR(o, 0.5, STEPS, pct_start=0.01, cycle_momentum=False),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, patience=1),
    "plateau with limits": lambda s, o: s.ReduceLROnPlateau(o, "max", 0.5, 0, 0.5, "abs", 2, [0.02, 0.0], 1e-2),
    "warm-up, cosine": lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.01, 1.0, 5), s.CosineAnnealingLR(o, 25)], [5]),
    "three parts": lambda s, o: s.SequentialLR(
        o, [s.LambdaLR(o, lambda epoch: 0.1), s.LinearLR(o, 0.5), s.StepLR(o, 3, 0.5)], [3, 14]
    ),
    "side by side": lambda s, o: Both(s.LinearLR(o, 0.1, total_iters=15), s.StepLR(o, 4, 0.5)),
}


def scheduled(library, schedule, kind):
    params = [library.nn.Parameter(library.ones(1)) for _ in range(2)]
    groups = [{"params": params[:1]}, {"params": params[1:], "lr": 0.3}]
    optimizer = getattr(library.optim, kind)(groups, lr=0.1)
    return optimizer, SCHEDULES[schedule](library.optim.lr_scheduler, optimizer)


def advance(optimizer, scheduler, steps):
    seen = []
    for step in steps:
        for group in optimizer.param_groups:
            seen += [group["lr"], *group.get("betas", [group.get("momentum")])]
        optimizer.step()
        scheduler.step(*[METRICS[step]] * ("Plateau" in type(scheduler).__name__))
        seen += scheduler.get_last_lr()
    return seen


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedule_follows_pytorch(schedule, kind):
    ours, theirs = (advance(*scheduled(library, schedule, kind), range(STEPS)) for library in (frit, torch))
    assert ours == pytest.approx(theirs, rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("source", [frit, torch], ids=["frit", "torch"])
@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedule_goes_on_from_saved_state(schedule, source):
    for place in [2, 5, 11]:
        saved, loaded = scheduled(source, schedule, "Adam"), scheduled(frit, schedule, "Adam")
        advance(*saved, range(place))
        for part, state in zip(loaded, pickle.loads(pickle.dumps([part.state_dict() for part in saved])), strict=True):
            part.load_state_dict(state)
        tolerance = 0 if source is frit else 1e-12
        expected = advance(*saved, range(place, STEPS))
        assert advance(*loaded, range(place, STEPS)) == pytest.approx(expected, rel=tolerance, abs=tolerance / 1000)


BAD_SCHEDULES = [
    (lambda s, o: s.StepLR(o, 0), "step_size 0"),
    (lambda s, o: s.CosineAnnealingLR(o, 0), "T_max 0"),
    (lambda s, o: s.LinearLR(o, 0.0), "start_factor 0"),
    (lambda s, o: s.LambdaLR(o, lambda epoch: float("nan")), "rate -?nan"),
    (lambda s, o: s.LambdaLR(o, [abs] * 3), "3 functions for 2"),
    (lambda s, o: s.OneCycleLR(o, 1.0), "total_steps"),
    (lambda s, o: s.OneCycleLR(o, [1.0] * 3, 5), "3 values for 2"),
    (lambda s, o: s.ReduceLROnPlateau(o, factor=1.0), "factor 1"),
    (lambda s, o: s.ReduceLROnPlateau(o, "best"), "min, max"),
    (lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [3]), "milestones"),
    (lambda s, o: s.SequentialLR(o, [s.ReduceLROnPlateau(o)], []), "needs a metric"),
    (lambda s, o: s.SequentialLR(o, [scheduled(frit, "step", "SGD")[1]], []), "another optimizer"),
    (lambda s, o: s.ReduceLROnPlateau(o).load_state_dict(s.StepLR(o, 1).state_dict()), "missing: best"),
]


@pytest.mark.parametrize(("make", "message"), BAD_SCHEDULES, ids=[row[1] for row in BAD_SCHEDULES])
def test_bad_schedule_names_the_cause_and_keeps_the_rates(make, message):
    optimizer, _ = scheduled(frit, "step", "SGD")
    with pytest.raises(frit.ValueError, match=message):
        make(lr_scheduler, optimizer)
    assert [group["lr"] for group in optimizer.param_groups] == [0.1, 0.3]


def test_schedule_refuses_steps_beyond_its_cycle_and_new_groups():
    optimizer, scheduler = scheduled(frit, "one cycle", "SGD")
    with pytest.raises(frit.ValueError, match="beyond its 30"):
        for _ in range(STEPS + 1):
            scheduler.step()
    optimizer.add_param_group({"params": nn.Parameter(frit.ones(1))})
    with pytest.raises(frit.ValueError, match="now has 3"):
        scheduler.step()


@pytest.mark.parametrize("kind", ["SGD", "AdamW", "RMSprop"])
def test_new_rates_compile_nothing_and_build_no_plan(device, kind):
    weight = nn.Parameter(frit.ones(8))
    optimizer = getattr(frit.optim, kind)([weight])
    scheduler = lr_scheduler.OneCycleLR(optimizer, 1.0, 10, final_div_factor=1e300)

    def steps(count):
        for _ in range(count):
            optimizer.zero_grad()
            (weight * weight).sum().backward()
            optimizer.step()
            scheduler.step()

    steps(2)
    with counting() as grown:
        steps(8)
    assert (grown.kernels_compiled, grown.plans_built, grown.plans_run, grown.waits) == (0, 0, 8, 0)


STATEFUL = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.5},
    "AdamW": {"lr": 0.1, "amsgrad": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
}


def grouped(library, kind, values, **settings):
    params = [library.nn.Parameter(to_frit(value) if library is frit else value.detach().clone()) for value in values]
    return params, getattr(library.optim, kind)(
        [{"params": params[:2]}, {"params": params[2:], "lr": 0.02}], **settings
    )


def step_with(params, optimizer, gradients):
    for param, gradient in zip(params, gradients, strict=False):
        param.grad = to_frit(gradient) if isinstance(param, frit.Tensor) else gradient
    optimizer.step()


@pytest.mark.parametrize("kind", STATEFUL)
def test_optimizer_goes_on_from_its_own_and_pytorchs_state(device, kind):
    def draw():
        return [torch.randn(shape) for shape in [(5, 7), (), (3,), (2,)]]

    start = draw()
    ours, theirs = (grouped(library, kind, start, **STATEFUL[kind]) for library in (frit, torch))
    for gradients in [draw()[:1], draw()[:3], draw()[:3]]:  # The counts differ, and one parameter has no state.
        step_with(*ours, gradients)
        step_with(*theirs, gradients)
    own_state, their_state = ours[1].state_dict(), theirs[1].state_dict()
    assert [group["params"] for group in own_state["param_groups"]] == [[0, 1], [2, 3]]
    assert {n: set(state) for n, state in own_state["state"].items()} == {
        n: {"step", *state} for n, state in their_state["state"].items()
    }
    from_ours = grouped(frit, kind, [torch.tensor(param.numpy()) for param in ours[0]])
    from_theirs = grouped(frit, kind, theirs[0])
    from_theirs[1].load_state_dict(their_state)
    later = [draw(), draw()]
    frit.set_deterministic(True)
    for run in (ours, theirs, from_theirs, from_ours):
        if run is from_ours:
            run[1].load_state_dict(pickle.loads(pickle.dumps(own_state)))  # A snapshot, which later steps have spared.
        for gradients in later:
            step_with(*run, gradients)
    for place in range(4):
        assert_equal(from_ours[0][place], ours[0][place])
        assert_close(from_theirs[0][place], theirs[0][place], least_scale=1)


def test_mismatched_optimizer_state_changes_nothing():
    def stepped(kind, shapes, **settings):
        params, optimizer = grouped(frit, kind, [torch.ones(shape) for shape in shapes], **settings)
        step_with(params, optimizer, [torch.randn(shape) for shape in shapes])
        return optimizer

    optimizer = stepped("Adam", [2, 3, 4], lr=0.5)
    before = optimizer.state_dict()
    for other, message in [
        (stepped("Adam", [2, 5, 6]), r"(?s)state.1.exp_avg has shape \[5\], not \[3\].*state.2.exp_avg_sq"),
        (stepped("Adam", [2, 3, 4, 5]), r"\[2, 2\] parameters, not \[2, 1\]"),
        (stepped("SGD", [2, 3, 4]), "missing: param_groups.0.betas"),
    ]:
        with pytest.raises(frit.ValueError, match=message):
            optimizer.load_state_dict(other.state_dict())
    assert optimizer.state_dict()["param_groups"] == before["param_groups"]
    assert_equal(optimizer.state_dict()["state"][0]["exp_avg"], before["state"][0]["exp_avg"])


def test_centered_rmsprop_survives_a_steady_gradient(device):
    weight = nn.Parameter(frit.zeros(64))
    optimizer = frit.optim.RMSprop([weight], alpha=0.1, centered=True)
    gradient = frit.rand(64)
    for _ in range(12):
        weight.grad = gradient
        optimizer.step()
    assert (weight < 0).all()
