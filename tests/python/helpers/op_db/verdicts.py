"""The verdict on one entry."""

import contextlib
import functools
import logging
import traceback
from typing import NamedTuple

import torch
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo

import frit

from . import calls, comparison, entries

# From best to worst.
OUTCOMES = PASS, FALLBACK, RAISES, WRONG, CRASH = "pass", "fallback", "raises", "WRONG", "crash"


class Verdict(NamedTuple):
    outcome: str
    details: str = ""


class FallbackNames(logging.Handler):
    def __init__(self):
        super().__init__()
        self.names = []

    def emit(self, record):
        self.names.append(record.args[0])


@contextlib.contextmanager
def logged_fallbacks():
    """The names of the operations that fall back for the first time."""
    log, handler = logging.getLogger("frit.torch"), FallbackNames()
    log.addHandler(handler)
    try:
        yield handler.names
    finally:
        log.removeHandler(handler)


def forget_errors():
    """A bad index must not be left for the next call."""
    with contextlib.suppress(frit.Error):
        torch.ones((), device="frit").item()


def in_float64(observe):
    torch.set_default_dtype(torch.float64)
    try:
        return observe("cpu", calls.widened)
    finally:
        torch.set_default_dtype(torch.float32)


def references_for(observe):
    found = []
    with contextlib.suppress(Exception):  # A nudge may leave the operation's domain.
        found.append(in_float64(observe))
        found.extend(observe("cpu", functools.partial(comparison.nudged, draw=n)) for n in range(comparison.NUDGES))
    return found


def difference(form, op, sample):
    observe = functools.partial(calls.observed, form, op, sample)
    state = torch.get_rng_state()
    try:
        expected = observe("cpu")
    except Exception as error:
        if form is calls.functional and "is not implemented" not in str(error) and not is_refused(op, sample, "cpu"):
            raise  # The fault is the comparison's own.
        return None  # PyTorch has no such form of this sample, as when an in-place result would have to grow.
    if not torch.equal(state, torch.get_rng_state()):
        return comparison.distribution_difference(lambda: observe("frit"), lambda: observe("cpu"))

    references = functools.cache(lambda: references_for(observe))
    is_elementwise = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
    return comparison.difference(observe("frit"), expected, references, is_elementwise)


def described(sample):
    def short(value):
        return f"{value.dtype}{list(value.shape)}" if isinstance(value, torch.Tensor) else value

    return str(torch.utils._pytree.tree_map(short, (sample.args, sample.kwargs))).replace("torch.", "")[:200]


def verdict(name, dtype=torch.float32, samples=None, seed=0, extremes=False, verbose=False):
    """The worst of its samples and forms. One that raises does not end the search for a wrong number."""
    op, found = entries.entries(dtype)[name], Verdict(PASS)
    fallbacks = frit.stats().cpu_fallbacks
    with logged_fallbacks() as names:
        for sample in entries.samples_of(op, dtype, samples, seed, extremes):
            for form in calls.forms_of(op):
                place = f"{form.__name__}, sample {sample.number}"
                try:
                    if wrong := difference(form, op, sample):
                        return Verdict(WRONG, f"{place}: {wrong}: {described(sample)}")
                except Exception as error:
                    if found.outcome == PASS:
                        if verbose:
                            traceback.print_exc()
                        message = str(error).partition("\n")[0][:200]
                        found = Verdict(RAISES, f"{place}: {type(error).__name__}: {message}: {described(sample)}")
                    forget_errors()
    if found.outcome == PASS and frit.stats().cpu_fallbacks > fallbacks:
        return Verdict(FALLBACK, " ".join(names))
    return found


def is_refused(op, sample, device):
    try:
        args, kwargs = calls.arguments(op, sample, device)
        for x in calls.tensors_in(op.op(*args, **kwargs)):
            x.cpu()
    except Exception:
        forget_errors()
        return True
    return False


def verdict_on_mistakes(name, dtype=torch.float32, **_):
    """Where PyTorch's CPU raises, so must the device, at the latest when the result is read."""
    op = entries.entries(dtype)[name]
    taken = [s for s in entries.mistakes_of(op) if is_refused(op, s, "cpu") and not is_refused(op, s, "frit")]
    return Verdict(WRONG, "; ".join(f"{s.number} {described(s)}" for s in taken)) if taken else Verdict(PASS)
