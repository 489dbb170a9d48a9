"""Checks that the public API keeps all that is on record, and that the record and the reference are current."""

import argparse
import subprocess
import sys
import textwrap
from pathlib import Path

import api_cpp
import api_python
from api_entry import Entry

ROOT = Path(__file__).resolve().parents[1]


def reference(title: str, language: str, marker: str, entries: list[Entry]) -> str:
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for entry in entries:
        lines = sections.setdefault(entry.section, []) if entry.section else lines
        indent = "    " * entry.depth
        lines += textwrap.wrap(entry.comment, 120, initial_indent=indent + marker, subsequent_indent=indent + marker)
        lines.append(indent + entry.declaration)
    parts = [f"# {title} reference\n\n`./dev lint --fix` generates this page from the source.\n"]
    for section, listed in sorted(sections.items()):
        parts.append("\n".join([f"## {section}\n\n```{language}", *listed, "```\n"]))
    return "\n".join(parts)


def check(name: str, page: str, entries: list[Entry], update: bool) -> bool:
    record, manual = ROOT / "tests" / "api" / f"{name}.txt", ROOT / "docs" / "reference" / f"{name}.md"
    promised = set(record.read_text(encoding="utf-8").splitlines())
    offered = {line for entry in entries for line in entry.promises}
    for line in sorted(promised - offered):
        print(f"{record.relative_to(ROOT)} promises what is gone: {line}")
    if update:
        record.write_text("".join(f"{line}\n" for line in sorted(promised | offered)), encoding="utf-8")
        manual.write_text(page, encoding="utf-8")
    elif offered - promised or manual.read_text(encoding="utf-8") != page:
        print(f"{record.relative_to(ROOT)} or {manual.relative_to(ROOT)} is out of date; run ./dev lint --fix")
        return False
    return promised <= offered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="add what is new; nothing is ever taken off the record")
    arguments, flags = parser.parse_known_args()
    builtin_headers = subprocess.check_output(["clang", "-print-resource-dir"], text=True).strip()
    cpp, python = api_cpp.read(ROOT / "include", [*flags, f"-resource-dir={builtin_headers}"]), api_python.read()
    results = [
        check("cpp", reference("C++", "cpp", "// ", cpp), cpp, arguments.update),
        check("python", reference("Python", "python", "# ", python), python, arguments.update),
    ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
