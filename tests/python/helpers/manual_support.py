"""The code blocks of the README and the manual."""

import re
from pathlib import Path
from types import SimpleNamespace

import frit

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *(page for page in ROOT.glob("docs/**/*.md") if page.parent.name != "reference")]


def blocks(language):
    """By names such as `arrays-2`, for a page's second block in that language."""
    return {
        f"{page.stem}-{number}": code
        for page in PAGES
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S), 1)
    }


def example(block, /, **names):
    """Runs a Python block among `names`, and returns what it leaves."""
    scope = {"frit": frit, "F": frit.nn.functional} | names
    exec(compile(blocks("python")[block], block, "exec"), scope)
    return SimpleNamespace(**scope)
