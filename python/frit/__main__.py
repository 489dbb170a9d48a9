"""Starts the `frit` program that a wheel holds."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).with_name("bin") / "frit"
    if not program.exists():
        sys.exit("frit: this package was built without FRIT_BUILD_PROGRAMS")
    os.execv(program, ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
