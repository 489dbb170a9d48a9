"""Connectionist temporal classification, after Graves et al. (2006). Paths are summed as logarithms, step by step."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.functional import pad

from ..fallback import maps


def _as_list(lengths: Any) -> Sequence[int]:
    return list(lengths.tolist() if isinstance(lengths, torch.Tensor) else lengths)


def _states(targets: Any, lengths: Sequence[int], blank: int, device: Any) -> tuple[Any, Any]:
    """Each target with blanks around its labels, as a row, and how many states each row has."""
    counts = torch.tensor(lengths, device=device)[:, None]
    starts = counts.cumsum(0) - counts
    if targets.dim() == 2:
        starts = torch.arange(len(lengths), device=device)[:, None] * targets.shape[1]
    places = torch.arange(2 * max(lengths) + 1, device=device)
    labels = pad(targets.to(device, torch.int64).flatten(), (0, 1), value=blank)
    return labels[torch.where((places % 2 == 1) & (places < 2 * counts), starts + places // 2, -1)], 2 * counts + 1


def _emissions(log_probabilities: Any, states: Any) -> Any:
    return log_probabilities.gather(2, states.expand(len(log_probabilities), -1, -1))


def _arrivals(emissions: Any, states: Any) -> Any:
    """For each step and state, the paths that arrive there, without that step's own emission."""
    places = torch.arange(states.shape[1], device=states.device)
    may_skip = (states != states.roll(2, 1)) & (places % 2 == 1)
    steps = [torch.zeros_like(emissions[0]).masked_fill_(places > 1, -math.inf)]
    for emission in emissions[:-1]:
        before = pad(steps[-1] + emission, (2, 0), value=-math.inf)
        steps.append(before[:, 2:].logaddexp(before[:, 1:-1]).logaddexp(before[:, :-2].where(may_skip, -math.inf)))
    return torch.stack(steps)


def _is_valid(shape: Sequence[int], targets: Any, steps: Sequence[int], lengths: Sequence[int], blank: int) -> bool:
    if len(shape) != 3 or not all(shape) or not len(steps) == len(lengths) == shape[1] or not 0 <= blank < shape[2]:
        return False
    is_padded = targets.dim() == 2 and len(targets) == shape[1] and max(lengths) <= targets.shape[1]
    fits = is_padded or targets.shape == (sum(lengths),)
    return fits and min(*steps, *lengths) >= 0 and max(steps) <= shape[0] and not targets.is_floating_point()


@maps("_ctc_loss", "_ctc_loss.Tensor")
def _ctc_loss(log_probabilities: Any, targets: Any, steps: Any, lengths: Any, blank: int = 0, *_: bool) -> Any:
    steps, lengths, device = _as_list(steps), _as_list(lengths), log_probabilities.device
    if not _is_valid(log_probabilities.shape, targets, steps, lengths, blank):
        return NotImplemented
    states, counts = _states(targets, lengths, blank, device)
    emissions = _emissions(log_probabilities, states)
    forwards = _arrivals(emissions, states) + emissions
    last = torch.tensor(steps, device=device) - 1
    places = torch.arange(states.shape[1], device=device)
    ends = forwards[last, torch.arange(len(steps), device=device)]
    total = ends.where((places >= counts - 2) & (places < counts), -math.inf).logsumexp(1)
    without_steps = torch.zeros_like(total).masked_fill_(counts[:, 0] > 1, math.inf)
    return torch.where(last < 0, without_steps, -total), forwards.transpose(0, 1)


@maps("_ctc_loss_backward", "_ctc_loss_backward.Tensor")
def _ctc_loss_backward(
    gradient: Any,
    log_probabilities: Any,
    targets: Any,
    steps: Any,
    lengths: Any,
    losses: Any,
    forwards: Any,
    blank: int,
    zero_infinity: bool = False,
) -> Any:
    """As in PyTorch, it is the gradient by the logits before a `log_softmax`."""
    device = log_probabilities.device
    states, counts = _states(targets, _as_list(lengths), blank, device)
    # The paths that leave a state are those that arrive there in the reversed problem.
    steps_left = (
        torch.tensor(_as_list(steps), device=device) - 1 - torch.arange(forwards.shape[1], device=device)[:, None]
    )
    states_left = counts - 1 - torch.arange(states.shape[1], device=device)
    mirror = (
        steps_left.clamp(min=0)[..., None],
        torch.arange(len(states), device=device)[:, None],
        states_left.clamp(min=0),
    )
    backwards = _arrivals(_emissions(log_probabilities, states)[mirror], states[mirror[1:]])[mirror]
    shares = (forwards.transpose(0, 1) + backwards + losses[:, None]).exp().where(states_left >= 0, 0)
    expected = torch.zeros_like(log_probabilities).scatter_add_(2, states.expand_as(shares), shares)
    slopes = (log_probabilities.exp() - expected).where(losses[:, None] < math.inf, 0 if zero_infinity else math.nan)
    return (slopes * gradient[:, None]).where(steps_left[..., None] >= 0, 0)
