"""Reads the public Python API from the package."""

import contextlib
import enum
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import frit
from api_entry import Entry

UNLISTED = {
    *("__init__", "__new__", "__del__", "__init_subclass__", "__class_getitem__", "__annotate__", "__replace__"),
    *("__repr__", "__str__", "__hash__", "__getattr__", "__setattr__", "__delattr__", "__getnewargs__"),
    "__post_init__",
}


class Verbatim(str):
    __repr__ = str.__str__


def is_internal(base: type) -> bool:
    """Whether a base class is no promise itself, so that its members count as those of its subclasses."""
    is_hidden = base.__name__.startswith("_") and base.__module__.startswith("frit")
    return is_hidden or base.__module__ in ("frit.nn._layer", "frit.nn._native", "frit.nn._function_layer")


def default_of(parameter: inspect.Parameter) -> Any:
    if parameter.default is parameter.empty:
        return parameter.empty
    if inspect.isroutine(parameter.default) or inspect.isclass(parameter.default):
        return Verbatim(parameter.default.__name__)
    return Verbatim(re.sub(r"<.* at 0x\w+>", "...", repr(parameter.default)))


def parameters_of(value: Any) -> list[inspect.Parameter] | None:
    with contextlib.suppress(TypeError, ValueError):
        found = inspect.signature(value).parameters.values()
        return [one.replace(annotation=one.empty, default=default_of(one)) for one in found if one.name != "self"]
    return None


def promises_of(path: str, parameters: list[inspect.Parameter]) -> list[str]:
    """What a call must give, and then each optional parameter, so that a new one only adds a line."""
    required = [one for one in parameters if one.default is one.empty]
    lines = [f"{path}{inspect.Signature(required)}"]
    if required and required[-1].kind.name == "VAR_KEYWORD":  # A call need not give any of those.
        lines.append(f"{path}{inspect.Signature(required[:-1])}")
    for position, one in enumerate(parameters):
        if one not in required:
            place = {"KEYWORD_ONLY": "by name", "POSITIONAL_ONLY": f"only at {position}"}.get(one.kind.name)
            lines.append(f"{path}: {one}, {place or f'at {position}'}")
    return lines


def entry_of(path: str, value: Any, section: str = "") -> Entry:
    name = path.rpartition(".")[2]
    is_documented = inspect.isroutine(value) or inspect.isclass(value) or isinstance(value, property)
    comment = " ".join((value.__doc__ or "").split()) if is_documented else ""
    is_called = inspect.isroutine(value) or (inspect.isclass(value) and not issubclass(value, enum.Enum))
    parameters = parameters_of(value) if is_called else None
    declaration = name if parameters is None else f"{name}{inspect.Signature(parameters)}"
    if comment.startswith(f"{name}("):  # A signature that a tool has made up.
        comment = ""
    promises = [path] if parameters is None else promises_of(path, parameters)
    if inspect.isclass(value):
        declaration = f"class {declaration}"
        promises += [
            f"{path}: is a {base.__name__}"
            for base in value.__mro__[1:-1]
            if base.__name__[0] != "_" and not is_internal(base)
        ]
    return Entry(section, 0 if section else 1, declaration, comment, promises)


def members_of(path: str, kind: type) -> Iterator[Entry]:
    """Its own, and those of bases that have no public name."""
    for name in sorted(dir(kind)):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        if owner is not kind and not is_internal(owner):
            continue
        value = getattr(kind, name, None)
        if not name.startswith("_") or (name.endswith("__") and inspect.isfunction(value) and name not in UNLISTED):
            yield entry_of(f"{path}.{name}", value)


def public_modules() -> list[ModuleType]:
    found = (module.name for module in pkgutil.walk_packages(frit.__path__, "frit."))
    return [frit, *(importlib.import_module(name) for name in sorted(found) if "._" not in name)]


def read() -> list[Entry]:
    entries = []
    for module in public_modules():
        for name in sorted(set(getattr(module, "__all__", (name for name in dir(module) if name[0] != "_")))):
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            if not inspect.ismodule(value):
                entries.append(entry_of(path, value, f"`{module.__name__}`"))
                entries += members_of(path, value) if inspect.isclass(value) else []
    return entries
