"""Writes each file of `./dev bench zoo` into its device's table of the performance page."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from zoo.results import RATIOS, Row, mean_and_worst, objection, ratios

DEVICE_TITLES = {"cuda": "CUDA", "vulkan": "Vulkan", "webgpu": "WebGPU", "cpu": "the CPU"}
SIDE_TITLES = {
    "eager": "Eager",
    "inductor": "Inductor",
    "frit": "frit",
    "frit-compiled": "Compiled",
    "frit-api": "Own API",
}


def corner(device: str) -> str:
    return f"On {DEVICE_TITLES[device.split(':')[0]]}, ms"


def table(device: str, rows: dict[str, Row]) -> str:
    on_cpu = device == "cpu"

    def time_cell(name: str, side: str) -> str:
        if side not in rows[name]:
            return ""
        return objection(name, rows[name], side, on_cpu) or f"{rows[name][side]['median'] * 1e3:.1f}"

    columns = {title: found for title in RATIOS if (found := ratios(rows, title, on_cpu))}
    lines = [[corner(device), *SIDE_TITLES.values(), *(title[0].upper() + title[1:] for title in columns)]]
    for name in (name for name, row in rows.items() if row.keys() & SIDE_TITLES):
        cells = [f"**{column[name]:.2f}**" if name in column else "" for column in columns.values()]
        lines.append([f"`{name}`", *(time_cell(name, side) for side in SIDE_TITLES), *cells])
    means, worsts = (["Geometric mean", *[""] * len(SIDE_TITLES)], ["Worst", *[""] * len(SIDE_TITLES)])
    for column in columns.values():
        mean, worst = mean_and_worst(column)
        means.append(f"**{mean:.2f}** of {len(column)}")
        worsts.append(f"**{column[worst]:.2f}**, `{worst}`")
    header, *body = ("|" + "".join(f" {c} |" if c else " |" for c in line) for line in [*lines, means, worsts])
    return "\n".join([header, "|---|" + "--:|" * (len(lines[0]) - 1), *body, ""])


def filled_page(page: str, run: dict[str, Any], card: str | None) -> str:
    if (card := card or run["latest"]) not in run["cards"]:
        raise ValueError(f"the run on {run['device']} has no figures for '{card}', only for {', '.join(run['cards'])}")
    old_table = re.compile(rf"^\| {corner(run['device'])} \|.*\n(?:\|.*\n)+", re.MULTILINE)
    page, found = old_table.subn(lambda _: table(run["device"], run["cards"][card]), page)
    if not found:
        raise ValueError(f"the page has no table that starts with '{corner(run['device'])}'")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m zoo.tables", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--page", type=Path, default=Path(__file__).parents[2] / "docs" / "performance.md")
    parser.add_argument("--card", help="whose figures to show; by default the one that ran last")
    arguments = parser.parse_args()
    try:
        page = arguments.page.read_text(encoding="utf-8")
        for file in arguments.files:
            page = filled_page(page, json.loads(file.read_bytes()), arguments.card)
        arguments.page.write_text(page, encoding="utf-8")
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        parser.error(f"a file is not from `./dev bench zoo`: {error!r}")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
