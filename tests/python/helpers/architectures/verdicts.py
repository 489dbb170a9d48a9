"""Whether an architecture is eligible, which only PyTorch's CPU decides, and whether frit trains it rightly."""

import copy
import importlib
import time

import torch

from .specimen import Ineligible, last_line
from .training import NUDGE, STEPS, TOLERANCES, differences, own_noise, train

SECONDS_FOR_A_STEP = 1.0
# PyTorch's own noise may widen a tolerance up to here. A noisier architecture could hide a wrong operation.
WIDEST = {"losses": 1e-2, "gradients": 0.15, "parameters": 0.3}
NOISE_MARGIN = 3
STAND_IN = "torch"


def library_of(name):
    return importlib.import_module(f"{__package__}.from_{name.split('/')[0]}")


def specimen_of(name):
    return library_of(name).specimen(name.split("/")[1])


def is_random(specimen):
    def loss(seed):
        torch.manual_seed(seed)
        return specimen.loss(copy.deepcopy(specimen.model), specimen.inputs).item()

    return loss(1) != loss(2)


def eligibility(family):
    """The verdict, and the name to draw or the reason not to."""
    try:
        library, member = family.split("/")
        name = f"{library}/{library_of(family).representative(member)}"
        specimen = specimen_of(name)
        start = time.process_time()
        reference = train(specimen)
        if (seconds := (time.process_time() - start) / STEPS) > SECONDS_FOR_A_STEP:
            raise Ineligible(f"a step takes {seconds:.1f} s")
        if not torch.tensor(reference.losses).isfinite().all():
            raise Ineligible("its loss is not finite")
        if is_random(specimen):
            raise Ineligible("it stays random")
        for kind, noise in own_noise(specimen, reference, seed=1).items():
            if noise * NOISE_MARGIN > WIDEST[kind]:
                raise Ineligible(f"rounding changes PyTorch's own {kind} by {noise:.1e}")
    except Exception as error:
        return "ineligible", str(error) if isinstance(error, Ineligible) else last_line(error)
    return "eligible", name


def comparison(specimen, run, reference):
    errors, allowed = differences(specimen, run, reference), dict(TOLERANCES)

    def excessive():
        return [kind for kind, (error, _) in errors.items() if error > allowed[kind]]

    # Flips are rare events, so the later tries nudge harder. A smooth model stays well inside TOLERANCES.
    for seed, strength in enumerate((1, 2, 4, 8, 8), start=1):
        if excessive():
            for kind, noise in own_noise(specimen, reference, seed, strength * NUDGE).items():
                allowed[kind] = min(max(allowed[kind], NOISE_MARGIN * noise), WIDEST[kind])
    if kinds := excessive():
        return "mismatch", "; ".join(f"{k} {errors[k][0]:.1e} > {allowed[k]:.1e} at {errors[k][1]}" for k in kinds)
    sizes = ", ".join(f"{kind} {error:.0e}" for kind, (error, _) in errors.items())
    return "pass", sizes + ("" if allowed == TOLERANCES else " (within PyTorch's own noise)")


def verdict(name, device):
    """One of pass, mismatch, fallback and ineligible, with details. An error on the device is raised."""
    if device != STAND_IN:
        # Before any backward pass, since PyTorch counts its devices at the first.
        frit = importlib.import_module("frit")
        importlib.import_module("frit.torch").use(device)
    try:
        specimen = specimen_of(name)
        reference = train(specimen)
    except Exception as error:  # Another version of the library may lack what was drawn.
        return "ineligible", last_line(error)
    if device == STAND_IN:
        return comparison(specimen, train(specimen, "cpu", reference.learning_rate, nudge_seed=0), reference)
    logged = []
    frit.set_log_callback(logged.append)
    run = train(specimen, "frit", reference.learning_rate)
    frit.set_log_callback(None)
    outcome, details = comparison(specimen, run, reference)
    if fallbacks := frit.stats().cpu_fallbacks:
        details = f"{fallbacks} fallbacks ({'; '.join(dict.fromkeys(logged))}); {details}"
    return "fallback" if fallbacks and outcome == "pass" else outcome, details
