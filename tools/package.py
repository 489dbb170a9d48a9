"""Makes the relocatable archive and the Python wheel."""

import argparse
import lzma
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from bundle import bundle

ROOT = Path(__file__).resolve().parents[1]
MEGABYTE = 1_000_000
LARGEST_ARCHIVE = 50 * MEGABYTE
LARGEST_CORE = 11 * MEGABYTE


def report(file: Path, limit: int | None = None) -> None:
    size = file.stat().st_size
    print(f"{file.name}: {size / MEGABYTE:.1f} MB")
    if limit is not None and size > limit:
        raise SystemExit(f"{file.name} is past its limit of {limit // MEGABYTE} MB")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make_archive(build: Path, environment: Path, output: Path) -> None:
    version = re.findall(r"project\(frit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    name = f"frit-{version}-linux-{platform.machine()}"
    archive = output / f"{name}.tar.xz"
    with tempfile.TemporaryDirectory() as stage:
        subprocess.run(["cmake", "--install", build, "--prefix", stage], check=True, stdout=subprocess.DEVNULL)
        bundle(Path(stage), environment, private=False)
        report(Path(stage, "lib", "libfrit.so"), LARGEST_CORE)
        Path(stage).chmod(0o755)
        filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 8}]
        with lzma.open(archive, "wb", filters=filters) as stream, tarfile.open(fileobj=stream, mode="w") as tar:
            tar.add(stage, name, filter=without_owner)
    report(archive, LARGEST_ARCHIVE)


def make_wheel(environment: Path, output: Path) -> None:
    settings = {
        "build-dir": ROOT / "build" / "wheel",  # As deep as the other builds, so that ccache knows its files.
        "cmake.define.FRIT_ENVIRONMENT": environment,
        "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
    }
    for earlier in output.glob("frit-*.whl"):
        earlier.unlink()
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-build-isolation", "--no-deps"]
    command += [f"--config-settings={key}={value}" for key, value in settings.items()]
    subprocess.run([*command, "--wheel-dir", output, ROOT], check=True)
    report(next(output.glob("frit-*.whl")))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--environment", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "packages", help="default: build/packages")
    parser.add_argument("--only", choices=["archive", "wheel"])
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    if options.only != "wheel":
        make_archive(options.build, options.environment, options.output)
    if options.only != "archive":
        make_wheel(options.environment, options.output)
    print(f"written to {options.output}")


if __name__ == "__main__":
    main()
