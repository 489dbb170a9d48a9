"""Installs frit in each way that a user can, in a clean shell outside the checkout, and trains a CNN with it.

The two source routes take the checkout's last commit.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LEAST_ACCURACY = 0.78
# What reaches the network from this machine, and where its downloads are kept.
INHERITED = re.compile(r"HOME|FRIT_CACHE_DIR|(PIP|CONDA|MAMBA)_\w+|\w+_PROXY|SSL_CERT_\w+|\w+_CA_BUNDLE", re.IGNORECASE)
CONSUMER_FLAGS = re.compile(r"-std=gnu\+\+20|-I\S+|-isystem|/\S+/include")


class Shell:
    """An empty folder with a copy of the starter project, and the system's own programs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.variables = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
        self.variables["PATH"] = "/usr/local/bin:/usr/bin:/bin"
        shutil.copytree(ROOT / "examples/quickstart", folder / "project")
        shutil.copytree(ROOT / "examples/data/fashion-mnist", folder / "data")

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(
            command, cwd=self.folder, env=self.variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        if done.returncode != 0:
            raise SystemExit(f"{done.stdout[-6000:]}\nfailed: {shlex.join(map(str, command))}")
        return done.stdout

    def train(self, *command: str | Path) -> None:
        accuracy = float(re.findall(r"test accuracy (\S+)", self.run(*command))[0])
        if not accuracy >= LEAST_ACCURACY:
            raise SystemExit(f"{command[0]} reached an accuracy of only {accuracy}")

    def check_independent(self, folder: Path) -> None:
        """A library that still came from the build's environment would be missing on any other machine."""
        for library in folder.rglob("libfrit*.so"):
            for name, path in re.findall(r"(\S+) => (\S+)", self.run("ldd", library)):
                if not name.startswith("libmpi.") and not path.startswith((str(folder), "/lib", "/usr/lib")):
                    raise SystemExit(f"{library.name} takes {name} from '{path}'")


def package(kind: str, shell: Shell) -> Path:
    output = shell.folder / "packages"
    subprocess.run([ROOT / "dev", "package", "--only", kind, "--output", output], check=True)
    return next(output.iterdir())


def train_with_cmake(shell: Shell, option: str) -> None:
    shell.run("cmake", "-S", "project", "-B", "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", option)
    commands = json.loads((shell.folder / "build/compile_commands.json").read_text())
    words = shlex.split(next(entry["command"] for entry in commands if entry["file"].endswith("project/main.cpp")))
    if leaked := [word for word in words[1 : words.index("-o")] if not CONSUMER_FLAGS.fullmatch(word)]:
        raise SystemExit(f"frit put {' '.join(leaked)} into its user's build")
    shell.run("cmake", "--build", "build", "--parallel", str(os.cpu_count()))
    shell.train("build/quickstart", "data")


def train_with_pip(shell: Shell, requirement: str | Path) -> None:
    shell.run(sys.executable, "-m", "venv", "venv")
    shell.run("venv/bin/pip", "install", requirement)
    shell.check_independent(shell.folder / "venv")
    shell.run("venv/bin/frit", "devices")
    # NumPy loads the system's C++ runtime first, and linear algebra opens OpenBLAS by name.
    shell.run("venv/bin/python", "-c", "import numpy, frit; assert frit.linalg.det(frit.eye(200)).item() == 1")
    shell.run("venv/bin/python", "-c", "import frit._hub, frit._llm, frit._onnx, frit._serve")
    shell.train("venv/bin/python", "project/main.py", "data")


def check_archive(shell: Shell) -> None:
    with tarfile.open(package("archive", shell)) as archive:
        archive.extractall(shell.folder / "unpacked", filter="data")
    prefix = next((shell.folder / "unpacked").iterdir()).rename(shell.folder / "moved")
    shell.check_independent(prefix)
    shell.run(prefix / "bin/frit", "devices")
    shell.train(prefix / "bin/train_cnn", "--epochs", "4")
    train_with_cmake(shell, f"-DCMAKE_PREFIX_PATH={prefix}")


ROUTES: dict[str, Callable[[Shell], None]] = {
    "archive": check_archive,
    "wheel": lambda shell: train_with_pip(shell, package("wheel", shell)),
    "fetch-content": lambda shell: train_with_cmake(shell, f"-DFRIT_URL={ROOT.as_uri()}"),
    "pip-git": lambda shell: train_with_pip(shell, f"git+{ROOT.as_uri()}"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev check-install", description=__doc__)
    parser.add_argument("routes", nargs="*", metavar="ROUTE", help=f"{', '.join(ROUTES)}; by default all")
    routes = parser.parse_args().routes or list(ROUTES)
    if unknown := set(routes) - ROUTES.keys():
        parser.error(f"there is no route {min(unknown)!r}")
    for route in routes:
        start = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="frit-") as folder:
            ROUTES[route](Shell(Path(folder).resolve()))
        print(f"{route}: trained, after {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()
