"""Checks format, style, types, the direction of includes, portability and the public API."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
    return [*flags, *library_flags(compiler), "-w"]


def tidy(entry: dict[str, str], cache: Path, settings: bytes) -> bool:
    """Runs clang-tidy on one file, unless it has passed with the same contents, headers and flags."""
    flags = clang_flags(entry["command"])
    headers = output("clang", "--driver-mode=g++", *flags, "-MM", entry["file"]).replace("\\\n", " ")
    contents = b"".join(Path(path).read_bytes() for path in shlex.split(headers)[1:])
    passed = cache / hashlib.sha256(settings + str(flags).replace(str(ROOT), "").encode() + contents).hexdigest()
    if not passed.exists():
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
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda entry: tidy(entry, cache, settings), ours)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument(
        "--fix", action="store_true", help="only format, and bring the API's record and reference up to date"
    )
    arguments = parser.parse_args()
    sources = sorted(path for top in CPP_FOLDERS for path in (ROOT / top).rglob("*.[ch]pp"))
    entries = json.loads((arguments.build / "compile_commands.json").read_text())
    library = library_flags(shlex.split(entries[0]["command"])[0])
    api = [sys.executable, ROOT / "tools" / "api.py", *library]
    if arguments.fix:
        fixes = [passes("clang-format", "-i", *sources), passes("ruff", "format"), passes("ruff", "check", "--fix")]
        sys.exit(not all([*fixes, passes(*api, "--update")]))
    wrong_includes = list(violations(ROOT, sources))
    sys.stdout.writelines(f"{line}\n" for line in wrong_includes)
    results = {
        "includes": not wrong_includes,
        "clang-format": passes("clang-format", "--dry-run", "--Werror", *sources),
        "ruff format": passes("ruff", "format", "--check"),
        "ruff": passes("ruff", "check"),
        "mypy": passes("mypy"),
        "API": passes(*api),
        "portability": compiles_elsewhere(ROOT, library),
        "clang-tidy": tidy_all(entries, arguments.cache),
    }
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"lint failed: {', '.join(failed)}")
    print("lint passed")


if __name__ == "__main__":
    main()
