"""Checks format, style, types, the direction of includes, portability and the public API."""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import generate_elementwise
import generate_stubs
from check_includes import violations
from check_portability import compiles_elsewhere

ROOT = Path(__file__).parents[1]
CPP_FOLDERS = ["include", "src", "apps", "bench", "examples", "python", "tests"]


def passes(*command: object) -> bool:
    return subprocess.run([str(part) for part in command], cwd=ROOT).returncode == 0


def output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def library_flags(compiler: str) -> list[str]:
    """Gives Clang that compiler's standard library."""
    gcc = Path(output(compiler, "-print-libgcc-file-name").strip()).parent.resolve()
    system = [f"-isystem{path}" for path in gcc.glob("include/c++") for path in [path, *path.glob("*-linux-gnu")]]
    return [*system, f"--sysroot={output(compiler, '-print-sysroot').strip()}"]


def clang_flags(command: str) -> list[str]:
    compiler, *words = shlex.split(command)
    flags = [word for word in words[: words.index("-o")] if not word.startswith(("-f", "-O")) or word == "-fopenmp"]
    for at in reversed([at for at, word in enumerate(flags) if word == "-include"]):  # GCC's precompiled header.
        del flags[at : at + 2]
    return [*flags, *library_flags(compiler), "-Wno-everything", "-Wreserved-identifier"]


class PrecompiledHeaders:
    """Precompiles for Clang what the build precompiles for a file's target, or else the standard headers."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.Lock()

    def flags_for(self, command: str, flags: list[str]) -> list[str]:
        words = shlex.split(command)
        header = words[words.index("-include") + 1] if "-include" in words else ROOT / "cmake/standard_headers.hpp"
        target = self.folder / f"{hashlib.sha256(str([header, flags]).encode()).hexdigest()}.pch"
        with self.lock:
            if not target.exists():
                clang = ["clang", "--driver-mode=g++", *flags, "-fpch-instantiate-templates", "-c", "-xc++-header"]
                output(*clang, str(header), "-o", str(target))
        return ["-include-pch", str(target)]


@functools.cache
def included_by(file: Path, folders: tuple[Path, ...]) -> list[Path]:
    names = re.findall(r'^\s*#\s*include ["<](.+?)[">]', file.read_text(), re.MULTILINE)
    candidates = (folder / name for name in names for folder in (file.parent, *folders))
    return [path.resolve() for path in candidates if path.is_file()]


def with_headers(file: Path, flags: list[str]) -> list[Path]:
    """All that it may include, apart from the system's headers. The preprocessor would take a minute over all files."""
    folders, found = tuple(Path(flag[2:]) for flag in flags if flag.startswith("-I")), [file]
    for each in found:
        found += [header for header in dict.fromkeys(included_by(each, folders)) if header not in found]
    return found


def tidy(entry: dict[str, str], cache: Path, settings: bytes, precompiled: PrecompiledHeaders) -> bool:
    """Runs clang-tidy on one file, unless it has passed with the same contents, headers and flags."""
    flags = clang_flags(entry["command"])
    contents = b"".join(path.read_bytes() for path in with_headers(Path(entry["file"]), flags))
    passed = cache / hashlib.sha256(settings + str(flags).replace(str(ROOT), "").encode() + contents).hexdigest()
    if not passed.exists():
        flags += precompiled.flags_for(entry["command"], flags)
        done = subprocess.run(["clang-tidy", "--quiet", entry["file"], "--", *flags], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout or done.stderr, flush=True)
            return False
    passed.touch()
    return True


def tidy_all(entries: list[dict[str, str]], cache: Path) -> bool:
    cache.mkdir(parents=True, exist_ok=True)
    for stale in sorted(cache.iterdir(), key=lambda path: -path.stat().st_mtime)[5000:]:
        stale.unlink()
    settings = (ROOT / ".clang-tidy").read_bytes() + output("clang-tidy", "--version").split("Host")[0].encode()
    ours = [entry for entry in entries if any(Path(entry["file"]).is_relative_to(ROOT / top) for top in CPP_FOLDERS)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as pool:
        precompiled = PrecompiledHeaders(Path(folder))
        return all(list(pool.map(lambda entry: tidy(entry, cache, settings, precompiled), ours)))


def have_no_typedef(sources: list[Path]) -> bool:
    found = [path for path in sources if re.search(r"^\s*typedef\b", path.read_text(), re.MULTILINE)]
    sys.stdout.writelines(f"{path.relative_to(ROOT)} has a typedef; write `using`\n" for path in found)
    return not found


def are_current(generated: dict[Path, str]) -> bool:
    stale = [path for path, contents in generated.items() if not path.exists() or path.read_text() != contents]
    sys.stdout.writelines(f"{path.relative_to(ROOT)} is out of date; run ./dev lint --fix\n" for path in stale)
    return not stale


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--fix", action="store_true", help="only format, and bring the generated files up to date")
    arguments = parser.parse_args()
    sources = sorted(path for top in CPP_FOLDERS for path in (ROOT / top).rglob("*.[ch]pp"))
    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    library = library_flags(shlex.split(entries[0]["command"])[0])
    api = [sys.executable, ROOT / "tools" / "api.py", *library]
    stubs = generate_stubs.generated_files(arguments.build)
    if arguments.fix:
        for path, contents in stubs.items():
            path.write_text(contents)
        fixes = [passes("clang-format", "-i", *sources), passes("ruff", "format"), passes("ruff", "check", "--fix")]
        sys.exit(not all([*fixes, passes(*api, "--update"), passes(sys.executable, ROOT / "tools/support_table.py")]))
    wrong_includes = list(violations(ROOT, sources))
    sys.stdout.writelines(f"{line}\n" for line in wrong_includes)
    checks: dict[str, Callable[[], bool]] = {
        "clang-tidy": lambda: tidy_all(entries, arguments.cache),
        "includes": lambda: not wrong_includes,
        "typedefs": lambda: have_no_typedef(sources),
        "clang-format": lambda: passes("clang-format", "--dry-run", "--Werror", *sources),
        "ruff format": lambda: passes("ruff", "format", "--check"),
        "ruff": lambda: passes("ruff", "check"),
        "generated files": lambda: are_current(stubs | generate_elementwise.generated_files()),
        "mypy": lambda: passes("mypy"),
        "API": lambda: passes(*api),
        "portability": lambda: compiles_elsewhere(ROOT, library),
    }
    with ThreadPoolExecutor(2) as pool:  # Most of the others use one core, and run beside the first.
        results = dict(zip(checks, pool.map(lambda check: check(), checks.values()), strict=True))
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"lint failed: {', '.join(failed)}")
    print("lint passed")


if __name__ == "__main__":
    main()
