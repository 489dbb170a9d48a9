"""Draws the ratios in files of `./dev bench --json` as an SVG bar chart, with a colour for each file."""

import argparse
import json
import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

HEADLINES = [
    *("cnn", "gpt-small", "gpt2", "gpt2-f32", "resnet18", "resnet50", "vit", "unet", "lstm", "gpt-varying"),
    *("control-loop", "chain", "matmul"),
]
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]  # Told apart with any colour vision.
WIDTH, LEFT, RIGHT, LINE, BAR = 720, 110, 660, 20, 14

Run = dict[str, Any]


def ratios_of(run: Run) -> dict[str, float]:
    return {row["name"]: row["pytorch"]["ratio"] for row in run["rows"] if "pytorch" in row}


def add(parent: ElementTree.Element, tag: str, text: str | None = None, **attributes: str | float) -> None:
    written = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{value:.4g}"
        for name, value in attributes.items()
    }
    ElementTree.SubElement(parent, tag, written).text = text


def draw(runs: list[Run], names: list[str]) -> str:
    """Bars start at 1 on a logarithmic axis, so that a loss shows as plainly as a gain."""
    by_run = [ratios_of(run) for run in runs]
    groups = {name: [(i, ratios[name]) for i, ratios in enumerate(by_run) if name in ratios] for name in names}
    groups = {name: bars for name, bars in groups.items() if bars}
    if not groups:
        raise ValueError("the files have no ratio for any of these rows; were they made with --alone?")
    powers = [math.log2(ratio) for bars in groups.values() for _, ratio in bars]
    low, high = min(math.floor(min(powers)), -1), max(math.ceil(max(powers)), 1)

    def x_of(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    top = LINE * (len(runs) + 2)
    bottom = top + BAR * len(powers) + BAR // 2 * len(groups)
    size = {"width": str(WIDTH), "height": str(bottom + LINE + 6)}
    svg = ElementTree.Element("svg", size | {"font-family": "sans-serif", "font-size": "12"})
    svg.set("xmlns", "http://www.w3.org/2000/svg")
    add(svg, "rect", width="100%", height="100%", fill="white")
    add(svg, "text", "How many times as fast as PyTorch", x=LEFT, y=LINE, font_weight="bold")
    for i, run in enumerate(runs):
        add(svg, "rect", x=LEFT, y=LINE * (i + 2) - 10, width=10, height=10, fill=COLOURS[i])
        add(svg, "text", f"{run['device']}: {run['hardware']}", x=LEFT + 16, y=LINE * (i + 2))
    for ratio in (2.0**power for power in range(low, high + 1)):
        add(svg, "line", x1=x_of(ratio), x2=x_of(ratio), y1=top - 4, y2=bottom, stroke="#444" if ratio == 1 else "#ddd")
        add(svg, "text", f"{ratio:g}", x=x_of(ratio), y=bottom + 16, text_anchor="middle")
    y = top
    for name, bars in groups.items():
        add(svg, "text", name, x=LEFT - 8, y=y + BAR * len(bars) / 2 + 3, text_anchor="end")
        for i, ratio in bars:
            begin, end = sorted((x_of(1), x_of(ratio)))
            add(svg, "rect", x=begin, y=y, width=end - begin, height=BAR - 2, fill=COLOURS[i])
            add(svg, "text", f"{ratio:.2f}", x=end + 4, y=y + BAR - 4)
            y += BAR
        y += BAR // 2
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--rows", nargs="+", default=HEADLINES, metavar="NAME", help="by default the headline ones")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs" / "speed.svg")
    arguments = parser.parse_args()
    if len(arguments.files) > len(COLOURS):
        parser.error(f"a chart takes at most {len(COLOURS)} files")
    try:
        chart = draw([json.loads(file.read_bytes()) for file in arguments.files], arguments.rows)
        arguments.output.write_text(chart, encoding="utf-8")
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        parser.error(f"a file is not from `./dev bench --json`: {error!r}")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
