"""Compiles the public headers and the operating-system layer with other compilers than the build's."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

OPERATING_SYSTEM_LAYER = ("os.cpp", "os_files.cpp", "os_symbols.cpp", "mapped_file.cpp", "disk_cache.cpp")


def compiles_elsewhere(root: Path, clang_flags: list[str]) -> bool:
    include = root / "include"
    compilers = [["x86_64-w64-mingw32-g++"], ["clang", "--driver-mode=g++", *clang_flags]]
    flags = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]
    with tempfile.TemporaryDirectory() as folder:
        headers = Path(folder, "headers.cpp")
        headers.write_text("".join(f'#include "{header}"\n' for header in sorted(include.rglob("*.hpp"))))
        jobs = [[str(headers)], [str(root / "examples" / "quickstart" / "main.cpp")]]
        jobs += [["-DFRIT_BUILDING", f"-I{root}/src", f"{root}/src/core/{name}"] for name in OPERATING_SYSTEM_LAYER]
        commands = [[*compiler, *flags, f"-I{include}", *job] for compiler in compilers for job in jobs]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return not any(list(pool.map(subprocess.call, commands)))
