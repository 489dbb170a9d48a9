"""The seeded draw. It is stored, since making it takes minutes and depends on the libraries' versions."""

import hashlib
import json
from pathlib import Path

STORED = Path(__file__).with_name("drawn.json")
COUNTS = {"transformers": 70, "timm": 35}


def shuffled(families, seed):
    """Ordered by hash, so that a family that a library adds leaves the order of the others alone."""
    return sorted(families, key=lambda family: hashlib.sha256(f"{seed} {family}".encode()).digest())


def stored_names(file=STORED):
    return [name for library in json.loads(file.read_bytes()).values() for name in library["drawn"]]


def draw(eligibilities, count):
    """Takes the first eligible ones, and keeps the reasons of those that it passed over."""
    drawn, passed_over = [], {}
    for family, (outcome, details) in eligibilities:
        print(f"{family:48}{outcome:12}{details}", flush=True)
        if outcome == "eligible":
            drawn.append(details)
        else:
            passed_over[family] = details
        if len(drawn) == count:
            break
    return {"drawn": drawn, "passed_over": passed_over}
