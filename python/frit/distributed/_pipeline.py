"""A model as a chain of stages."""

import weakref
from collections.abc import Callable, Iterable

from .. import _core, _errors
from .._components import native_distributed
from .._handle import raw
from .._tensor import Tensor, wrap
from ..amp import GradScaler
from ..nn import Module, Sequential
from ..nn._parameter import Cell
from ._group import Group, raw_group, world
from ._native import Mirrors

__all__ = ["Pipeline"]


def _variables(used: Iterable[Module | Cell]) -> list[_core.Variable]:
    variables = []
    for item in used:
        if not isinstance(item, Module | Cell):
            raise _errors.DTypeError(f"Pipeline: a stage uses modules and parameters, not {type(item).__name__}")
        variables += (
            [variable for _, variable in item._named(Cell, recurse=True)] if isinstance(item, Module) else [item]
        )
    return [variable._variable for variable in variables]


class Pipeline:
    """Runs `model` with one stage on each rank. The parameters of other stages become empty on this one.

    `stage` maps the previous stage's result, or the model's input, to its own; by default it is this rank's share of a
    `Sequential`. If it is no module, `uses` lists its modules and parameters. There are by default four micro-batches
    for each stage. `scaler` is for float16 in a loop of your own; a `Trainer` gives its own.
    """

    def __init__(
        self,
        model: Module,
        stage: Callable[[Tensor], Tensor] | None = None,
        group: Group | None = None,
        *,
        uses: Iterable[Module | Cell] = (),
        micro_batches: int | None = None,
        scaler: GradScaler | None = None,
    ) -> None:
        if stage is None:
            if not isinstance(model, Sequential):
                raise _errors.ValueError("Pipeline: give this rank's stage, since the model is no Sequential")
            stage = Sequential(*list(model)[(group or world()).share_of(len(model))])
        self._stage, self._scaler = stage, scaler
        # The extension must not own what may refer to this pipeline, or neither would ever be freed.
        pipeline = weakref.proxy(self)
        self._native = native_distributed.Pipeline(
            Mirrors()[model],
            lambda x: raw(pipeline._stage(wrap(x))),
            _variables([stage, *uses] if isinstance(stage, Module) else uses),
            raw_group(group),
            micro_batches,
            None if scaler is None else scaler._native,
        )

    def loss(self, inputs: Tensor, targets: Tensor, loss_fn: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """The mean of `loss_fn(output, targets)` over a batch, which all ranks give.

        If gradients are recorded, forward and backward passes alternate over the micro-batches, and the result's
        `backward` hands the gradients to the parameters.
        """
        return wrap(self._native.loss(raw(inputs), raw(targets), lambda *pair: raw(loss_fn(*map(wrap, pair)))))

    def __call__(self, inputs: Tensor) -> Tensor:
        """The last stage's output, on every rank and without gradients."""
        return wrap(self._native.output(raw(inputs)))
