"""Installs an environment file with py-rattler, for machines without micromamba, mamba or conda.

Usage: create_environment.py FILE PREFIX FOLDER, where FOLDER gets the installer. It runs on the system's Python.
"""

import asyncio
import subprocess
import sys
from pathlib import Path


async def create(file: str, prefix: str) -> None:
    import rattler
    import yaml

    wanted = yaml.safe_load(Path(file).read_text())
    machine = rattler.VirtualPackage.detect()
    packages = [entry for entry in wanted["dependencies"] if isinstance(entry, str)]
    records = await rattler.solve(wanted["channels"], packages, virtual_packages=machine)
    await rattler.install(records, target_prefix=prefix, show_progress=False)
    for entry in wanted["dependencies"]:
        if isinstance(entry, dict):
            subprocess.run([f"{prefix}/bin/python", "-m", "pip", "install", "--quiet", *entry["pip"]], check=True)


def main(file: str, prefix: str, folder: str) -> None:
    if not (Path(folder) / "rattler").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
        subprocess.run([*pip, "py-rattler>=0.15,<1", "pyyaml>=6,<7"], check=True)
    sys.path.insert(0, folder)
    asyncio.run(create(file, prefix))


if __name__ == "__main__":
    main(*sys.argv[1:])
