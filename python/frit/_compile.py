"""Functions that are recorded once for each signature, and replayed."""

import enum
import functools
import operator
import threading
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, overload

from . import _core, _errors, _guards
from ._handle import raw
from ._runtime import no_grad
from ._structure import Structure, flatten, rebuild
from ._tensor import Tensor, wrap
from .nn._module import Module

__all__ = ["CompiledFunction", "compile"]

_MOST_SIGNATURES = 64
_MOST_VARIANTS = 4  # Of one signature, such as for training and for evaluation.


def _check_result(value: object) -> None:
    """Any other object might hold tensors, which a replay could not replace."""
    if not isinstance(value, int | float | complex | str | bytes | enum.Enum | _core.Device | None):
        _core.refuse_recording(f"returns a {type(value).__name__}, not tensors in tuples, lists and dicts")


def _record_backward(work: Callable[[], None]) -> None:
    with _guards.watching():
        work()


class _Variant:
    """One recording. The extension's results are the function's, and then the new values of the arguments it writes."""

    def __init__(self, function: Callable[..., Any], structure: Structure, values: Sequence[_core.Tensor]) -> None:
        self._function = function
        self._structure = structure
        self._guards = _guards.Guards(function)
        self._recording = _core.Recording(self._record, values, _record_backward)
        self._writes = bool(self._written) or self._recording.writes_variables()

    def _run(self, values: Sequence[_core.Tensor]) -> tuple[Structure, list[_core.Tensor], list[Tensor]]:
        arguments = [wrap(value) for value in values]
        args, kwargs = given = rebuild(self._structure, iter(arguments))
        results: list[Tensor] = []
        structure = flatten(self._function(*args, **kwargs), results, _check_result)
        afterwards: list[Tensor] = []
        if flatten(given, afterwards) != self._structure or not all(map(operator.is_, arguments, afterwards)):
            _core.refuse_recording("changes a list or a dict among its arguments")
        return structure, [raw(result) for result in results], arguments

    def _record(self, values: Sequence[_core.Tensor]) -> list[_core.Tensor]:
        try:
            with _guards.watching() as reads:
                self._result_structure, results, arguments = self._run(values)
        finally:
            self._guards.finish(reads)
        self._written = [i for i, argument in enumerate(arguments) if not raw(argument).same(values[i])]
        # Such a write has been made under no_grad, or needs no gradient.
        self._keeps_tape = [raw(arguments[i]).is_leaf() for i in self._written]
        return results + [raw(arguments[i]) for i in self._written]

    def _run_again(self, values: Sequence[_core.Tensor]) -> list[_core.Tensor]:
        if not self._guards.hold():
            raise _errors.AutogradError(
                "compile: the function has to run again for this derivative, but a module or a name that it uses has "
                "changed since the call"
            )
        _, results, arguments = self._run(values)
        return results + [raw(arguments[i]) for i in self._written]

    def replay(self, arguments: list[Tensor], values: list[_core.Tensor], uncompiled: Callable[[], Any]) -> Any:
        """`NotImplemented` if the recording no longer fits."""
        if not self._guards.hold():
            return NotImplemented
        if self._writes and self._recording.has_shared_write(values, self._written):
            return uncompiled()
        results = self._recording.replay(values, self._run_again)
        if results is None:
            return NotImplemented
        if self._written:
            for i, keeps_tape, value in zip(
                self._written, self._keeps_tape, results[-len(self._written) :], strict=True
            ):
                if keeps_tape:
                    with no_grad():
                        arguments[i]._write(value)
                else:
                    arguments[i]._write(value)
        return rebuild(self._result_structure, map(wrap, results))


class CompiledFunction[**Arguments, Result]:
    """What `compile` makes of a function."""

    __wrapped__: Callable[Arguments, Result]

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        if not callable(function):
            raise _errors.DTypeError(f"compile: needs a function or a module, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._cache: OrderedDict[Hashable, list[_Variant]] = OrderedDict()
        self._lock = threading.Lock()

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        function = self.__wrapped__
        if not _core.can_record():
            return function(*args, **kwargs)
        arguments: list[Tensor] = []
        structure = flatten((args, kwargs), arguments)
        values = [argument._plain or argument._alias.read() for argument in arguments]
        variants = self._variants((structure, _core.signature(values)))
        uncompiled = functools.partial(function, *args, **kwargs)
        result: Result
        for variant in tuple(variants):
            if (result := variant.replay(arguments, values, uncompiled)) is not NotImplemented:
                return result
        variant = _Variant(function, structure, values)
        variants[:] = [variant, *variants[: _MOST_VARIANTS - 1]]
        result = variant.replay(arguments, values, uncompiled)
        return uncompiled() if result is NotImplemented else result  # Another thread has changed a variable.

    def _variants(self, key: Hashable) -> list[_Variant]:
        cache = self._cache
        with self._lock:
            try:
                variants = cache.setdefault(key, [])
            except TypeError as error:
                raise _errors.CompileError(f"compile: an argument is neither a tensor nor hashable ({error})") from None
            cache.move_to_end(key)
            if len(cache) > _MOST_SIGNATURES:
                cache.popitem(last=False)
        return variants

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"compile({self.__wrapped__!r})"


@functools.lru_cache
def _compiled_class(kind: Any) -> type[Module]:
    class Compiled(kind):  # type: ignore[misc]
        __slots__ = ("_compiled",)

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            return self._compiled(*args, **kwargs)

        def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
            return compile, (self._compiled.__wrapped__,)

    Compiled.__name__ = Compiled.__qualname__ = f"Compiled{kind.__name__}"
    return Compiled


def _compiled_module(module: Module) -> Module:
    """A module that shares all attributes with `module`, so that it can take its place in a parent or a trainer."""
    kind: type = type(module)
    twin = object.__new__(_compiled_class(kind))
    object.__setattr__(twin, "__dict__", vars(module))
    object.__setattr__(twin, "_compiled", CompiledFunction(module))
    return twin


@overload
def compile[Kind: Module](function: Kind, /) -> Kind: ...  # type: ignore[overload-overlap]
@overload
def compile[**Arguments, Result](function: Callable[Arguments, Result], /) -> CompiledFunction[Arguments, Result]: ...
def compile(function: Any, /) -> Any:
    """A function or a module without the host's cost for each operation. It runs once for each set of shapes, dtypes,
    devices and other arguments; later calls replay what it recorded. `CompileError` says what cannot be recorded."""
    return _compiled_module(function) if isinstance(function, Module) else CompiledFunction(function)
