"""Patches of libraries that have their own lists of devices. Each is applied when its module is imported."""

import functools
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable
from typing import Any, Self

from . import device_module
from .fallback import is_frit, this_device


def _train_on_accelerator(training_args: Any) -> None:
    """transformers' `Trainer` knows devices from a list, whereas accelerate, which moves its model, asks PyTorch."""
    training_args.is_torch_bf16_gpu_available = device_module.is_bf16_supported
    setup = vars(training_args.TrainingArguments).get("_setup_devices")
    if not isinstance(setup, functools.cached_property):
        return
    original = setup.func

    def setup_devices(arguments: Any) -> Any:
        device = original(arguments)
        if arguments.distributed_state is None or not is_frit(arguments.distributed_state.device):
            return device
        arguments._n_gpu = 1
        return this_device()

    setup.func = setup_devices


def _keep_own_layers(hub_kernels: Any) -> None:
    """If the package `kernels` is installed, `from_pretrained` asks it for layers. It refuses an unknown device."""
    if (original := getattr(hub_kernels, "_kernels_kernelize", None)) is None:
        return

    def kernelize(model: Any, **options: Any) -> Any:
        return model if options.get("device") == "frit" else original(model, **options)

    hub_kernels._kernels_kernelize = kernelize


class _Uploading:
    """A file of safetensors, or one of its slices, that gives its tensors on the device."""

    def __init__(self, on_cpu: Any) -> None:
        self._on_cpu = on_cpu

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._on_cpu.__exit__(*error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._on_cpu, name)

    def __getitem__(self, index: Any) -> Any:
        return self._on_cpu[index].to("frit")

    def get_slice(self, name: str) -> "_Uploading":
        return _Uploading(self._on_cpu.get_slice(name))

    def get_tensor(self, name: str) -> Any:
        return self._on_cpu.get_tensor(name).to("frit")

    def get_tensors(self) -> dict[str, Any]:
        return {name: self.get_tensor(name) for name in self._on_cpu.offset_keys()}


def _open_on_frit(module: Any) -> None:
    """safetensors refuses a device that is not on its list."""
    original = module.safe_open

    def safe_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        if str(device).partition(":")[0] != "frit":
            return original(filename, framework, device, **options)
        return _Uploading(original(filename, framework, "cpu", **options))

    module.safe_open = safe_open


class _AfterImport(importlib.abc.MetaPathFinder):
    """Patches a module without importing it."""

    def __init__(self, name: str, patch: Callable[[Any], None]) -> None:
        self._name, self._patch = name, patch
        if name in sys.modules:
            patch(sys.modules[name])
        else:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == self._name else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                self._patch(module)

            spec.loader.exec_module = execute_and_patch
        return spec


def apply() -> None:
    _AfterImport("transformers.training_args", _train_on_accelerator)
    _AfterImport("transformers.integrations.hub_kernels", _keep_own_layers)
    _AfterImport("safetensors", _open_on_frit)
    _AfterImport("safetensors.torch", _open_on_frit)
