"""Writes each file of `./dev bench --json` into its device's columns of the performance page or the README."""

import argparse
import json
import re
import statistics
from pathlib import Path
from typing import Any

from compare import duration

COLUMN_TITLES = {"cuda": "CUDA", "vulkan": "Vulkan", "webgpu": "WebGPU", "cpu": "CPU"}
COMPILED_TITLE = "Against `torch.compile`"
TABLE = re.compile(r"^\| Name \|.*\n(?:\|.*\n)+", re.MULTILINE)

Row = dict[str, Any]


def filled_table(table: str, title: str, rows: dict[str, Row], shown: set[str]) -> str:
    """A figure that the run lacks is an error, since a column is to be one run and nothing may be dropped unseen."""
    header, rule, *lines = table.splitlines()
    titles = [cell.strip() for cell in header.split("|")]
    if title not in titles:
        return table
    column, ratios = titles.index(title), []
    for i, cells in enumerate(line.split("|") for line in lines):
        name = cells[1].strip(" `")
        if name in rows:
            ratios.append(rows[name]["pytorch"]["ratio"])
            cells[column] = f" {duration(rows[name]['frit'])}, **{ratios[-1]:.2f}** "
            if COMPILED_TITLE in titles and "compiled" in rows[name]:
                cells[titles.index(COMPILED_TITLE)] = f" **{rows[name]['compiled']['ratio']:.2f}** "
            shown.add(name)
        elif name == "Geometric mean" and ratios:
            cells[column] = f" **{statistics.geometric_mean(ratios):.2f}** "
        elif cells[column].strip():
            raise ValueError(f"the run on {title} has no ratio for '{name}', which the page shows")
        lines[i] = "|".join(cells)
    return "\n".join([header, rule, *lines, ""])


def filled_page(page: str, run: dict[str, Any]) -> tuple[str, list[str]]:
    """Also gives the names of the rows that have no cell in such a column."""
    title = COLUMN_TITLES[run["device"].split(":")[0]]
    rows = {row["name"]: row for row in run["rows"] if "pytorch" in row}
    shown: set[str] = set()
    page = TABLE.sub(lambda table: filled_table(table[0], title, rows, shown), page)
    return page, [row["name"] for row in run["rows"] if row["name"] not in shown]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[1] / "docs" / "performance.md")
    arguments = parser.parse_args()
    try:
        page = arguments.page.read_text(encoding="utf-8")
        for file in arguments.files:
            page, others = filled_page(page, json.loads(file.read_bytes()))
            if others:
                print(f"{file}: to be entered by hand: {', '.join(others)}")
        arguments.page.write_text(page, encoding="utf-8")
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        parser.error(f"a file is not from `./dev bench --json`: {error!r}")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
