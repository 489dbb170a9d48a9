"""LoRA adapters, and fine-tuning with one call."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Self

from . import _core, _errors
from ._arguments import DeviceLike
from ._components import native_llm
from ._core import Device, DType
from ._handle import raw
from ._io import PathLike
from ._models import Group, Model
from ._tensor import Tensor, wrap
from ._trainer import Callback, FitResult, TrainingReport
from .nn._module import Module
from .nn._parameter import adopt

type Names = str | Iterable[str]


def _lora_options(
    rank: int, alpha: float | None, dropout: float, target_modules: Names, modules_to_save: Names
) -> native_llm.LoraOptions:
    targets, saved = ([names] if isinstance(names, str) else list(names) for names in (target_modules, modules_to_save))
    return native_llm.LoraOptions(rank, alpha, dropout, targets, saved)


def _described(model: Model) -> tuple[str, dict[str, _core.Variable]]:
    if not isinstance(model, Model):
        raise _errors.DTypeError(f"Adapter: it needs a model of frit.models.load, not {type(model).__name__}")
    return model._twins.config(), {name: cell._variable for name, cell in model._saved_variables().items()}


def _adapt(native: native_llm.Adapter, path: str, layer: Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return wrap(native.adapt(path, raw(inputs[0]), raw(output), layer.training))


class Adapter(Module):
    """LoRA: adds a trainable product of low rank to a model's linear layers, and freezes the model.

    Its parameters are all that is trained. The arguments are those of PEFT's `LoraConfig`; by default `alpha` is twice
    the rank, and all linear layers but the head are adapted. Move the model to its device first.
    """

    def __init__(
        self,
        model: Model,
        rank: int = 16,
        alpha: float | None = None,
        dropout: float = 0.0,
        target_modules: Names = (),
        modules_to_save: Names = (),
    ) -> None:
        options = _lora_options(rank, alpha, dropout, target_modules, modules_to_save)
        self._attach(model, native_llm.Adapter(*_described(model), options))

    @classmethod
    def load(cls, model: Model, folder: PathLike) -> Self:
        """The adapter that PEFT or `save` has written, to go on training it."""
        adapter = cls.__new__(cls)
        adapter._attach(model, native_llm.Adapter.load(*_described(model), folder))
        return adapter

    def save(self, folder: PathLike, base_model: PathLike, revision: str | None = None) -> None:
        """Writes PEFT's two files. `base_model` is the folder or repository that the model was loaded from."""
        self._native.save(folder, os.fsdecode(base_model), revision)

    def _attach(self, model: Model, native: native_llm.Adapter) -> None:
        self._native = native
        own = model._saved_variables()
        for name, variable in native.variables():
            *groups, last = name.split(".")
            holder: Module = self
            for group in groups:
                if not hasattr(holder, group):
                    holder.add_module(group, Group())
                holder = getattr(holder, group)
            setattr(holder, last, own[name] if name in own else adopt(variable))
        for path in native.layers():
            layer: Module = functools.reduce(getattr, path.split("."), model)
            layer.register_forward_hook(functools.partial(_adapt, native, path))

    def __reduce__(self) -> NoReturn:
        raise _errors.ValueError("an adapter cannot be copied or pickled; use its save")


class FinetunePlan(NamedTuple):
    """How a run is going to train. A language model's row holds several examples."""

    examples: int
    validation_examples: int
    cut_examples: int
    first_cut_line: int
    rows: int
    row_length: int
    batch_size: int
    micro_batch_size: int
    gradient_checkpointing: bool
    trained_parameters: int
    steps: int
    resumes: bool
    labels: list[str]


def _reporter(callback: Callback | None) -> Callable[[int, int, Mapping[str, float]], None]:
    def report(epoch: int, step: int, metrics: Mapping[str, float]) -> None:
        if callback is not None:
            callback(TrainingReport(epoch, step, dict(metrics)))

    return report


def finetune(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    rank: int = 16,
    alpha: float | None = None,
    dropout: float = 0.0,
    target_modules: Names = (),
    modules_to_save: Names = (),
    bits: int | None = None,
    full: bool = False,
    epochs: int = 3,
    lr: float | None = None,
    batch_size: int = 8,
    max_length: int | None = None,
    validation: float = 0.05,
    shuffle: bool = True,
    seed: int = 0,
    text_column: str = "",
    label_column: str = "",
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    micro_batch_size: int | None = None,
    gradient_checkpointing: bool | None = None,
    checkpoint_every: int = 200,
    log_every: int = 10,
    progress: bool = True,
    on_start: Callable[[FinetunePlan], object] | None = None,
    on_log: Callback | None = None,
    on_epoch: Callback | None = None,
    should_stop: Callable[[], bool] | None = None,
    data_parallel: bool = False,
    revision: str = "main",
    local_files_only: bool = False,
) -> FitResult:
    """Trains a language model or a text classifier on a data file, and writes a folder that `load` reads.

    The arguments are those of `frit finetune`. If `out` has the checkpoint of an unfinished run, the same call goes on
    from there. Under `mpirun`, pass `data_parallel=True`.
    """
    options = native_llm.FinetuneOptions(revision, local_files_only, progress)
    options.lora = _lora_options(rank, alpha, dropout, target_modules, modules_to_save)
    options.bits, options.full, options.epochs, options.lr = bits, full, epochs, lr
    options.batch_size, options.max_length, options.validation = batch_size, max_length, validation
    options.shuffle, options.seed, options.text_column, options.label_column = shuffle, seed, text_column, label_column
    options.device, options.dtype = None if device is None else Device(device), dtype
    options.micro_batch_size, options.gradient_checkpointing = micro_batch_size, gradient_checkpointing
    options.checkpoint_every, options.log_every = checkpoint_every, log_every

    def start(plan: tuple[Any, ...]) -> None:
        if on_start is not None:
            on_start(FinetunePlan(*plan))

    def stops() -> bool:
        return should_stop is not None and bool(should_stop())

    def parallelize(trained: Sequence[tuple[str, _core.Variable]]) -> None:
        if data_parallel:
            from . import distributed  # It loads MPI.

            holder = Module()
            for number, (_, variable) in enumerate(trained):
                holder.register_parameter(str(number), adopt(variable))
            distributed.data_parallel(holder)

    callbacks = start, _reporter(on_log), _reporter(on_epoch), stops, parallelize
    return FitResult(*native_llm.finetune(os.fsdecode(model), data, out, options, *callbacks).fields())
