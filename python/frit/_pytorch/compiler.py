"""The back end of `torch.compile`. A graph runs once for each shape, under PyTorch's own autograd, while frit records.

Later calls replay that recording, forward and backward, as one operation each.
"""

import contextlib
import logging
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._prims_common import is_non_overlapping_and_dense_or_false

from .. import _core, _errors, _torch
from . import checkpoints, kernels, shadows
from .fallback import is_frit

_MOST_RECORDINGS = 64
_log = logging.getLogger("frit.torch")
_generator = _core.random.Generator()


def _refuse(what: str) -> _errors.CompileError:
    return _errors.CompileError(f"the graph {what}")


def _storage_of(x: Any) -> int:
    return int(x.untyped_storage()._cdata)


class _Output:
    """How to make one of the graph's results from the call's arguments and the recording's results."""

    def __init__(self, value: Any, source: int | None = None, origin: Any = None, is_dense: bool = False) -> None:
        self.source = source
        self.constant = value if source is None else None
        self.is_detached = source is not None and origin.requires_grad and not value.requires_grad
        self.view = None
        if source is not None and value is not origin:
            if value.dtype != origin.dtype or not is_dense:
                raise _refuse("returns a view that cannot be made again")
            self.view = value.shape, value.stride(), value.storage_offset() - origin.storage_offset()

    def __call__(self, sources: Sequence[Any]) -> Any:
        if self.source is None:
            return self.constant
        x = sources[self.source]
        if self.view is not None:
            x = x.as_strided(*self.view[:2], x.storage_offset() + self.view[2])
        return x.detach() if self.is_detached else x


class _Recording:
    """The graph for one signature. Its results are the graph's own, and then the new values of written arguments."""

    def __init__(self, graph: Any, args: Sequence[Any], device: Any) -> None:
        self.is_own = is_frit(device)
        self.device = device
        self.positions = [i for i, x in enumerate(args) if isinstance(x, torch.Tensor) and x.device == device]
        tensors = [args[i] for i in self.positions]
        self.needs_gradient = [x.requires_grad and torch.is_grad_enabled() for x in tensors]
        self.seeded: list[bool] = []  # The results that have a gradient in the backward pass under way.
        self.draws = True  # Until a call has shown otherwise.
        usual = _torch.current_device() if self.is_own else _core.Device(str(device))
        values = _torch.operands(tensors, self.needs_gradient, usual)
        self.backing = values[0].device() if values else usual
        self.native = _core.Recording(lambda given: self._record(graph, list(args), given), values, lambda work: work())

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        """frit records on this thread alone, and on the device that the arguments are on."""
        _torch.override_device(self.backing)
        try:
            with (
                torch.autograd.set_multithreading_enabled(False),
                contextlib.nullcontext() if self.is_own else shadows.standing_in_for(self.device),
            ):
                yield
        finally:
            _torch.override_device(None)

    def _record(self, graph: Any, args: list[Any], values: Sequence[_core.Tensor]) -> list[_core.Tensor]:
        given, inputs = [args[i] for i in self.positions], []
        for i, value in zip(self.positions, values, strict=True):
            stand_in = _torch.wrap_like(value, args[i].stride())
            stand_in = stand_in if self.is_own else shadows.Shadow(stand_in, self.device)
            inputs.append(stand_in.requires_grad_(args[i].requires_grad))
            args[i] = stand_in
        on_host = [x for i, x in enumerate(args) if isinstance(x, torch.Tensor) and i not in self.positions]
        if any(x.dim() or x.requires_grad or not x.is_cpu for x in on_host):
            raise _refuse("takes tensors on several devices")
        args = [x.clone() if any(x is other for other in on_host) else x for x in args]
        before = self._host_state(args, inputs), [_torch.writes(shadows.inner(x)) for x in inputs]
        # The hooks of a checkpoint around the call must not take this graph's saved tensors away.
        with self._running(), torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda x: x):
            returned = graph(*args)
        if self._host_state(args, inputs) != before[0]:
            raise _refuse("draws random numbers or writes on the CPU, or changes an argument's shape or history")
        self.written = [i for i, x in enumerate(inputs) if _torch.writes(shadows.inner(x)) != before[1][i]]
        results = self._separate(returned, inputs, given)
        self.strides = [x.stride() for x in results]
        self.has_gradient = [x.requires_grad for x in results]
        return self._with_gradient(results, inputs, values) + [
            _torch.read(shadows.inner(inputs[i])) for i in self.written
        ]

    def _host_state(self, args: Sequence[Any], inputs: Sequence[Any]) -> Any:
        numbers = [x._version for i, x in enumerate(args) if isinstance(x, torch.Tensor) and i not in self.positions]
        return torch.get_rng_state().tolist(), numbers, [(x.shape, x.stride(), x.is_leaf) for x in inputs]

    def _separate(self, returned: Sequence[Any], inputs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        """The results with memory of their own. Any other is made as a view of those, or of an argument."""
        sources = list(inputs)
        known = {_storage_of(shadows.inner(x)): i for i, x in enumerate(inputs)}
        tensors = [x for x in returned if isinstance(x, torch.Tensor)]
        if any(x.device != self.device or x.is_conj() or x.is_neg() for x in tensors):
            raise _refuse("returns a tensor on another device, or a conjugated view")
        storages = [_storage_of(shadows.inner(x)) for x in tensors]
        for x, storage in sorted(zip(tensors, storages, strict=True), key=lambda pair: not pair[0].requires_grad):
            if storage not in known:
                known[storage] = len(sources)
                sources.append(x._base if storages.count(storage) > 1 and x._base is not None else x)
        self.outputs = []
        for x in returned:
            if not isinstance(x, torch.Tensor):
                self.outputs.append(_Output(x))
                continue
            source = known[_storage_of(shadows.inner(x))]
            real = given[source] if source < len(given) else sources[source]
            self.outputs.append(_Output(x, source, sources[source], is_non_overlapping_and_dense_or_false(real)))
        return sources[len(inputs) :]

    def _with_gradient(self, results: list[Any], inputs: list[Any], values: Sequence[_core.Tensor]) -> list[Any]:
        def rule(_inputs: Any, _outputs: Any, gradients: Sequence[_core.Tensor]) -> list[_core.Tensor | None]:
            seeded = [i for i, is_seeded in enumerate(self.seeded) if is_seeded]
            seeds = [_torch.wrap_like(gradients[i], self.strides[i]) for i in seeded]
            seeds = seeds if self.is_own else [shadows.Shadow(seed, self.device) for seed in seeds]
            wanted = [x for x in inputs if x.requires_grad]
            with self._running():
                found = iter(torch.autograd.grad([results[i] for i in seeded], wanted, seeds, True, allow_unused=True))
            every = [next(found) if x.requires_grad else None for x in inputs]
            return [None if x is None else _torch.read(shadows.inner(x)) for x in every]

        plain = [_torch.read(shadows.inner(x)) for x in results]
        return list(_core.with_gradient(plain, values, rule)) if any(self.has_gradient) else plain

    def forward(self, tensors: Sequence[Any]) -> tuple[list[Any], Any]:
        """The results, and what the backward pass needs."""
        given = list(tensors)
        if not self.is_own and any(self.has_gradient):
            for i in self.written:
                given[i] = given[i].clone()  # The backward pass may read the memory that is about to be overwritten.
        with self._seeded_by_pytorch() if self.draws and not self.is_own else contextlib.nullcontext():
            results, derivative = _torch.replay(self.native, given, self.needs_gradient, self.strides, self.stream())
        if self.written:
            targets = [tensors[i].data for i in self.written]
            torch._foreach_copy_(targets, results[len(self.strides) :])
        return results[: len(self.strides)], derivative

    @contextlib.contextmanager
    def _seeded_by_pytorch(self) -> Iterator[None]:
        """So that PyTorch's seeds and saved generator states decide the random numbers on its own devices."""
        own, before = _generator.state(), torch.get_rng_state()
        _generator.set_state(kernels.seed_from(None), 0)
        try:
            yield
            self.draws = _generator.state()[1] > 0
            if not self.draws:
                torch.set_rng_state(before)
        finally:
            _generator.set_state(*own)

    def stream(self) -> int | None:
        """Where the results are wanted, if not on frit's own device."""
        if self.is_own:
            return None
        return int(torch.cuda.current_stream(self.device).cuda_stream) if self.device.type == "cuda" else 0


class _Replay(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, recording: _Recording, *tensors: Any) -> tuple[Any, ...]:
        results, context.derivative = recording.forward(tensors)
        context.recording = recording
        context.set_materialize_grads(False)
        context.mark_non_differentiable(*[x for x, has in zip(results, recording.has_gradient, strict=True) if not has])
        if not recording.is_own:  # frit has borrowed their memory, so a write before the backward pass must raise.
            context.save_for_backward(*[x for i, x in enumerate(tensors) if i not in recording.written])
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        recording, derivative = context.recording, context.derivative
        if torch.is_grad_enabled():
            raise RuntimeError("torch.compile with frit has no second derivatives; leave this part uncompiled")
        if derivative is None:
            raise RuntimeError("Trying to backward through the graph a second time; pass retain_graph=True")
        context.saved_tensors  # noqa: B018
        # Saved values that are still held when the step's plan runs would be stored.
        is_last = not torch._C._autograd._get_current_graph_task_keep_graph()
        if is_last:
            context.derivative = None

        def pull() -> Any:
            recording.seeded = [gradient is not None for gradient in gradients]
            return _torch.pull(derivative, gradients, context.needs_input_grad[1:], is_last, recording.stream())

        return None, *_torch.recorded(pull)


class _Compiled:
    def __init__(self, graph: Any, device: Any) -> None:
        self._graph = graph
        self._device = device
        self._recordings: OrderedDict[Any, _Recording | None] = OrderedDict()

    def __call__(self, *args: Any) -> Any:
        signature, has_overlap = _torch.signature(args, self._device.type == "cpu")
        try:
            recording = self._recordings[signature]
        except KeyError:
            recording = _torch.recorded(lambda: self._record(signature, args))
        if recording is None or (has_overlap and recording.written):
            return self._uncompiled(args)
        tensors = [args[i] for i in recording.positions]
        if any(recording.has_gradient):
            results = _Replay.apply(recording, *tensors)
        else:
            with torch.no_grad():
                results = recording.forward(tensors)[0]
        sources = [*tensors, *results]
        return tuple(output(sources) for output in recording.outputs)

    def _record(self, signature: Any, args: Sequence[Any]) -> _Recording | None:
        if not _core.can_record():
            return None
        try:
            recording = _Recording(self._graph, args, self._device)
        except (RuntimeError, TypeError) as error:  # If it is the program's fault, the uncompiled call raises it too.
            _log.warning("frit runs a graph of torch.compile uncompiled: %s", str(error).partition("\n")[0])
            recording = None
        self._recordings[signature] = recording
        if len(self._recordings) > _MOST_RECORDINGS:
            self._recordings.popitem(last=False)
        return recording

    def _uncompiled(self, args: Sequence[Any]) -> Any:
        if not is_frit(self._device):
            _torch.count_fallback("torch.compile")
        return self._graph(*args)


def _keep_group_sizes_on_device(graph: Any) -> None:
    """In a captured graph transformers has its own grouped matmul, which reads the sizes. This one serves any dtype."""
    for node in graph.graph.nodes:
        if str(node.target).startswith("transformers.grouped_mm_fallback"):
            node.target = torch._grouped_mm
            graph.recompile()


def compile_graph(graph: Any, example_inputs: Sequence[Any], **_options: Any) -> Any:
    """What `torch.compile(model, backend="frit")` calls for each graph that it captures."""
    if not hasattr(torch, torch._C._get_privateuse1_backend_name()):
        torch.utils.backend_registration._setup_privateuseone_for_python_backend()
    kernels.register()
    values = [node.meta.get("example_value") for node in graph.graph.nodes]
    tensors = [x for x in (*example_inputs, *values) if isinstance(x, torch.Tensor)]
    devices = {x.device for x in tensors if not x.is_cpu} or {torch.device("cpu")}
    device = next(iter(devices))
    if len(devices) > 1 or not (is_frit(device) or device.type in ("cpu", "cuda")):
        raise RuntimeError(f"frit compiles graphs on one frit, CPU or CUDA device, not on {sorted(map(str, devices))}")
    if device.type == "cuda" and hasattr(torch, "frit") and any(x.requires_grad for x in tensors):
        raise RuntimeError(
            'PyTorch cannot run a backward pass on CUDA once another accelerator is registered. Use .to("frit"), or '
            'leave out `import frit.torch`: backend="frit" is found without it'
        )
    checkpoints.make_runnable(graph)
    _keep_group_sizes_on_device(graph)
    return _Compiled(graph, device)
