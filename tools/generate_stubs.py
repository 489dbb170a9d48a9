"""Makes the type stubs of the built extension modules, with nanobind's generator."""

import inspect
import re
import runpy
import subprocess
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTICE = '"""Written by tools/generate_stubs.py from the built extension module."""\n\n'
FORMAT = ["ruff", "format", "--stdin-filename"]


def generated_files(build: Path) -> dict[Path, str]:
    cmake_files = re.findall(r"^nanobind_DIR:PATH=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)[0]
    generator = runpy.run_path(str(Path(cmake_files).parent / "stubgen.py"))["StubGen"]
    components = sorted(folder.name for folder in (ROOT / "python/bindings").iterdir() if folder.is_dir())
    core = import_module("frit._core")
    modules = {"_core/__init__": core} | {f"_{name}": import_module(f"frit._{name}") for name in components}
    modules |= {f"_core/{name}": module for name, module in inspect.getmembers(core, inspect.ismodule)}
    files = {}
    for name, module in modules.items():
        stub, path = generator(module, include_docstrings=False), ROOT / f"python/frit/{name}.pyi"
        stub.put(module)
        # Inside `DType`, `bool` is a member.
        text = re.sub(r"(def is_(floating_point|complex)\(self\) ->) bool", r"\1 builtins.bool", stub.get())
        if name == "_torch":  # Its results are PyTorch's objects, whose types are not checked.
            text = "from typing import Any\n" + text.replace("-> object", "-> Any")
        text = "import builtins\n" * ("builtins." in text) + text
        files[path] = subprocess.check_output([*FORMAT, path], input=NOTICE + text, text=True)
    return files
