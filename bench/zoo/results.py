"""The stored figures: a file for each of frit's devices, with the models' sides for each card that it has run on."""

import json
import statistics
from pathlib import Path
from typing import Any

from zoo.catalogue import MODELS
from zoo.jobs import PEER_SIDES

STORED = Path(__file__).parents[1] / "results"
Row = dict[str, Any]  # The sizes, and a result for each side.
# Each ratio is the first side's figure over the second's, so above 1 frit is ahead.
RATIOS = {
    "eager / frit": ("median", "eager", "frit"),
    "eager / compiled": ("median", "eager", "frit-compiled"),
    "Inductor / compiled": ("median", "inductor", "frit-compiled"),
    "own API / compiled": ("median", "frit-api", "frit-compiled"),
    "first step, Inductor / compiled": ("first_step", "inductor", "frit-compiled"),
    "memory, eager / frit": ("peak_bytes", "eager", "frit"),
}


def file_of(device: str, folder: Path) -> Path:
    return folder / f"zoo-{device.replace(':', '-')}.json"


class Results:
    def __init__(self, device: str, hardware: str, folder: Path) -> None:
        self.device, self.hardware, self.file = device, hardware, file_of(device, folder)
        source = self.file if self.file.exists() else file_of(device, STORED)
        self.cards: dict[str, dict[str, Row]] = json.loads(source.read_bytes())["cards"] if source.exists() else {}
        old = self.cards.get(hardware, {})
        sizes = {name: entry.sizes(device == "cpu") for name, entry in MODELS.items()}
        self.rows = self.cards[hardware] = {
            name: old[name] if old.get(name, {}).get("sizes") == size else {"sizes": size}
            for name, size in sizes.items()
        }
        for file in [*sorted(folder.glob("zoo-*.json")), *sorted(STORED.glob("zoo-*.json"))]:
            self.borrow_peers(json.loads(file.read_bytes())["cards"].get(hardware, {}))

    def borrow_peers(self, rows: dict[str, Row]) -> None:
        """CUDA and Vulkan on one card have the same peer."""
        for name, row in rows.items():
            if name in self.rows and row["sizes"] == self.rows[name]["sizes"]:
                self.rows[name] |= {s: row[s] for s in PEER_SIDES if s in row and not self.has_time(name, s)}

    def has_time(self, name: str, side: str) -> bool:
        return "median" in self.rows[name].get(side, {})

    def record(self, name: str, side: str, result: dict[str, Any]) -> None:
        if side in PEER_SIDES and "median" not in result and self.has_time(name, side):
            return  # A peer's time is costly, and stays true.
        self.rows[name][side] = result
        self.file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.file.with_suffix(".part")
        draft.write_text(
            json.dumps({"device": self.device, "latest": self.hardware, "cards": self.cards}, indent=1) + "\n"
        )
        draft.replace(self.file)


def objection(name: str, row: Row, side: str, on_cpu: bool) -> str | None:
    """Why the side's figures do not count, if they do not."""
    if "median" not in (result := row.get(side, {})):
        return "fails" if result else "not run"
    if "losses" not in row.get("eager", {}):
        return "unchecked"
    expected = row["eager"]["losses"]
    of_loss = 0.05 if MODELS[name].has_dropout else 1e-4 if on_cpu else 1e-2  # Dropout draws other masks on each side.
    # Adam's first steps follow the gradients' signs, so rounding changes a share of what the steps do to the loss.
    of_progress = (0.1 if on_cpu else 0.25) * (max(expected) - min(expected))
    for step, (ours, theirs) in enumerate(zip(result["losses"], expected, strict=True)):
        if not abs(ours - theirs) <= of_loss * abs(theirs) + (of_progress if step else 0):
            return "wrong loss"
    return None


def ratios(rows: dict[str, Row], title: str, on_cpu: bool) -> dict[str, float]:
    figure, *sides = RATIOS[title]

    def counts(name: str, side: str) -> bool:
        if objection(name, rows[name], side, on_cpu) or not rows[name][side].get(figure):
            return False
        return figure != "first_step" or bool(rows[name][side]["empty_caches"])

    names = [name for name in rows if all(counts(name, side) for side in sides)]
    return {name: rows[name][sides[0]][figure] / rows[name][sides[1]][figure] for name in names}


def mean_and_worst(by_name: dict[str, float]) -> tuple[float, str]:
    return statistics.geometric_mean(by_name.values()), min(by_name, key=by_name.__getitem__)
