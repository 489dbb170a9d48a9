"""Published models as modules. They are written in C++, and their state is in their attributes, as any module's is."""

from __future__ import annotations

import collections
import functools
import json
import operator
import os
import warnings
from collections.abc import Mapping
from typing import Any

from . import quant
from ._arguments import DeviceLike
from ._components import native_llm
from ._core import Device, DType
from ._io import PathLike
from ._tensor import Tensor
from .nn._containers import ModuleList
from .nn._module import Hook, HookHandle
from .nn._native import NativeLayer, NativeModule


class ModelOutput(tuple[Tensor, ...]):
    """A named tuple of the results that a model has, with transformers' names. The other attributes are None."""

    loss: Any = None
    logits: Any = None
    start_logits: Any = None
    end_logits: Any = None
    last_hidden_state: Any = None
    pooler_output: Any = None
    encoder_last_hidden_state: Any = None
    logits_per_image: Any = None
    logits_per_text: Any = None
    text_embeds: Any = None
    image_embeds: Any = None
    _fields: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._fields:
            raise KeyError(key)
        return getattr(self, key)

    def __reduce__(self) -> tuple[Any, ...]:
        return _output, (dict(zip(self._fields, self, strict=True)),)


@functools.cache
def _output_class(fields: tuple[str, ...]) -> Any:
    named = collections.namedtuple("ModelOutput", fields)  # type: ignore[misc]  # noqa: PYI024
    return type("ModelOutput", (named, ModelOutput), {})


def _output(tensors: dict[str, Tensor]) -> ModelOutput:
    output: ModelOutput = _output_class(tuple(tensors))(**tensors)
    return output


def _given(inputs: dict[str, Any]) -> dict[str, Tensor]:
    return {name: value for name, value in inputs.items() if value is not None}


class Group(NativeModule):
    """Holds some of a block's layers, so that they have transformers' names. The block calls them itself."""

    def __getitem__(self, number: int) -> Any:
        """The member that a list has at this place in transformers."""
        if not hasattr(self, str(number)):
            raise IndexError(number)
        return getattr(self, str(number))

    def _warn_of_hook(self, hook: Hook) -> HookHandle:
        warnings.warn("this module only holds layers, and is never called; hook one of them", stacklevel=2)
        return HookHandle({}, hook)

    register_forward_hook = register_forward_pre_hook = _warn_of_hook


class _Callable(NativeModule):
    def _run(self, first: Tensor | None, others: dict[str, Tensor]) -> Any:
        raise NotImplementedError

    def forward(
        self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, **inputs: Tensor | bool | None
    ) -> Any:
        """A model takes its other tensors by transformers' names, such as `token_type_ids` or `labels`. In place of
        `input_ids`, one of images or speech takes its `main_input_name`, and a layer takes hidden states."""
        return self._run(input_ids, _given({"attention_mask": attention_mask, **inputs}))


class Block(_Callable):
    """A part of a model, such as its embeddings or one layer."""

    def _run(self, first: Any, others: dict[str, Tensor]) -> Tensor:
        return native_llm.run_block(self, first, others)


class QuantizedEmbedding(NativeLayer):
    """A frozen table of quantized vectors, looked up by index."""

    table: quant.QuantizedLinear
    dtype: DType

    def _compute(self, input: Tensor) -> Tensor:
        return quant.embedding(input, self.table.weight).to(self.dtype)


class Model(_Callable):
    """The base of the classes that `load` returns, which have the names that they have in transformers."""

    max_length: int
    main_input_name = "input_ids"
    _twins: native_llm.Twins

    @property
    def config(self) -> dict[str, Any]:
        """A copy of config.json, with the changes that `load` made."""
        return dict(json.loads(self._twins.config()))

    def set_gradient_checkpointing(self, on: bool) -> None:
        """Has each layer keep only its input, and run again in the backward pass."""
        for module in self.modules():
            if isinstance(module, ModuleList):
                vars(module)["_checkpoints"] = bool(on)

    def _run(self, first: Tensor | None, others: dict[str, Tensor]) -> ModelOutput:
        return _output(native_llm.run_model(self, _given({self.main_input_name: first, **others})))

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_model, (type(self).__name__,), self.__getstate__()


@functools.cache
def model_class(architecture: str) -> type[Model]:
    return type(architecture, (Model,), {"__module__": "frit.models"})


def _empty_model(architecture: str) -> Model:
    kind = model_class(architecture)
    return kind.__new__(kind)


def native_options(
    device: DeviceLike | None, dtype: DType | None, revision: str, local_files_only: bool, progress: bool
) -> native_llm.ModelOptions:
    options = native_llm.ModelOptions(revision, local_files_only, progress)
    if device is not None:
        options.device = Device(device)
    if dtype is not None:
        options.dtype = dtype
    return options


def load(
    name: PathLike,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    *,
    architecture: str | None = None,
    num_labels: int | None = None,
    bits: int | None = None,
    group_size: int = 32,
    revision: str = "main",
    local_files_only: bool = False,
    progress: bool = True,
) -> Model:
    """Loads the model that config.json names, in evaluation mode, from a folder or a repository.

    With another `architecture` or `num_labels` than the stored one, a head that the files lack gets random weights.
    With `bits`, the linear layers in a decoder's blocks are quantized and frozen.
    """
    options = native_options(device, dtype, revision, local_files_only, progress)
    if architecture is not None:
        options.architecture = architecture
    if num_labels is not None:
        options.num_labels = num_labels
    if bits is not None:
        options.quantize(bits, group_size)
    return _mirrored(native_llm.load_model(os.fsdecode(name), options)).eval()


def create(config: Mapping[str, Any]) -> Model:
    """A model with random weights on the default device, in training mode, for the contents of a config.json."""
    return _mirrored(native_llm.create_model(json.dumps(dict(config))))


def _mirrored(outline: Any) -> Model:
    model = _empty_model(outline.kind)
    model._take(outline)
    for tied, first in vars(model).pop("_ties").items():
        holder, _, member = tied.rpartition(".")
        setattr(operator.attrgetter(holder)(model), member, operator.attrgetter(first)(model))
    return model
