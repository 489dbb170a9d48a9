"""Makes an installed frit independent of the conda environment that it was built in.

Copies the libraries that it needs, and their licences, and points every program and library at the copies.
"""

import argparse
import json
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

# Opened by name at run time, by the library on the left.
OPENED_BY = {"libfrit.so": ["libopenblas.so.0", "libvulkan.so.1"], "libwgpu_native.so": ["libvulkan.so.1"]}
# MPI must be the one whose launcher starts the program.
LEFT_TO_THE_MACHINE = re.compile(r"libmpi\.so")
RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
# Compiled into frit, so no library stands for them.
HEADER_PACKAGES = (
    "cli11",
    "cpp-httplib",
    "dlpack",
    "eigen",
    "libboost-headers",
    "nanobind",
    "nlohmann_json",
    "libvulkan-headers",
    "vulkan-memory-allocator",
)


def patchelf(*arguments: str | Path) -> str:
    return subprocess.run(["patchelf", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def is_binary(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_by(binary: Path) -> list[str]:
    return patchelf("--print-needed", binary).split()


def libraries_for(binaries: list[Path], environment: Path) -> dict[str, Path]:
    """The environment's libraries that the binaries load, directly or not, by the names that they are loaded under."""
    found: dict[str, Path] = {}
    waiting = list(binaries)
    while waiting:
        binary = waiting.pop()
        for name in [*needed_by(binary), *OPENED_BY.get(binary.name, [])]:
            library = environment / "lib" / name
            if name not in found and library.exists() and not LEFT_TO_THE_MACHINE.match(name):
                found[name] = library.resolve()
                waiting.append(library)
    return found


def weaken_unique_symbols(library: Path) -> None:
    """The loader shares GNU_UNIQUE symbols across the whole process, which would mix two C++ runtimes' locales."""
    dynamic_symbols, unique, weak = 11, 10, 2
    image = bytearray(library.read_bytes())
    (first_section,) = struct.unpack_from("<Q", image, 0x28)
    section_size, sections = struct.unpack_from("<HH", image, 0x3A)
    for section in range(sections):
        kind, start, size, symbol_size = struct.unpack_from(
            "<4xI16xQQ16xQ", image, first_section + section * section_size
        )
        if kind == dynamic_symbols:
            for info in range(start + 4, start + size, symbol_size):
                if image[info] >> 4 == unique:
                    image[info] = weak << 4 | image[info] & 15
    library.write_bytes(image)


def copy_licences(libraries: list[Path], environment: Path, folder: Path) -> None:
    files = {str(library.relative_to(environment)) for library in libraries}
    index = []
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text(encoding="utf-8"))
        if package["name"] not in HEADER_PACKAGES and files.isdisjoint(package["files"]):
            continue
        target = folder / package["name"]
        unpacked = Path(package.get("extracted_package_dir", ""), "info", "licenses")
        installed = [environment / file for file in package["files"] if file.startswith("share/licenses/")]
        if unpacked.is_dir():
            shutil.copytree(unpacked, target, dirs_exist_ok=True)
        elif installed:
            target.mkdir(parents=True, exist_ok=True)
            for file in installed:
                shutil.copy(file, target)
        else:
            raise SystemExit(
                f"the licence of {package['name']} is gone from {unpacked}; remove {environment} and retry"
            )
        index.append(f"{package['name']} {package['version']}: {package['license']}\n")
    (folder / "README").write_text("These come with frit, as conda-forge built them.\n\n" + "".join(index))


def bundle(root: Path, environment: Path, private: bool) -> None:
    """With `private`, the copies get names of their own, so that they can share a process with other versions."""
    environment = environment.resolve()
    folder = root / "lib" / "frit"
    folder.mkdir(parents=True, exist_ok=True)
    own = [path for path in sorted(root.rglob("*")) if is_binary(path)]
    libraries = libraries_for(own, environment)
    opened = {name for names in OPENED_BY.values() for name in names}
    renamed = {name: name.replace(".so", "-frit.so", 1) for name in libraries if private and name not in opened}
    copies = [Path(shutil.copy(path, folder / renamed.get(name, name))) for name, path in libraries.items()]

    for binary in own + copies:
        # Only these two kinds: stripping a library that conda has already patched can break it.
        if binary in own or binary.name.startswith(("libstdc++", "libgfortran")):
            subprocess.run([os.environ.get("STRIP", "strip"), "--strip-unneeded", binary], check=True)
        if private:
            weaken_unique_symbols(binary)
        if binary in copies and binary.name in renamed.values():
            patchelf("--set-soname", binary.name, binary)
        for name in renamed.keys() & needed_by(binary):
            patchelf("--replace-needed", name, renamed[name], binary)
        searched = [folder] if binary in copies else [folder.parent, folder]
        paths = ":".join(f"$ORIGIN/{os.path.relpath(path, binary.parent)}" for path in searched)
        patchelf("--set-rpath", paths, binary)

    if not private:  # A user's program may need this runtime, but must not be handed the other copies.
        (folder / "runtime").mkdir()
        for name in RUNTIME:
            (folder / "runtime" / name).symlink_to(Path("..", name))
    copy_licences(list(libraries.values()), environment, root / "share" / "frit" / "licences")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path)
    parser.add_argument("environment", type=Path)
    parser.add_argument("--private", action="store_true", help="rename the copies, as a wheel needs")
    options = parser.parse_args()
    bundle(options.root, options.environment, options.private)
