"""Writes the bindings and the Python functions for the unary and binary operations of frit/ops/elementwise.hpp."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADER = "include/frit/ops/elementwise.hpp"
NOTICE = f"Written by tools/generate_elementwise.py from {HEADER}."
DECLARATION = re.compile(
    r"((?:^///.*\n)+)FRIT_API Tensor (\w+)\((?:const Tensor& x|(const Operand& a, const Operand& b))\);", re.MULTILINE
)
BINDINGS = """// {notice}
#include <frit/ops/elementwise.hpp>

#include "casters.hpp"

void bind_elementwise(nb::module_& m) {{
  using Unary = frit::Tensor (*)(const frit::Tensor&);
  using Binary = frit::Tensor (*)(const frit::Operand&, const frit::Operand&);
{lines}}}
"""
PACKAGE = '''"""{notice}"""

from . import _core
from ._handle import Operand, operand, raw
from ._tensor import Tensor, wrap

__all__ = [
{names}]
{functions}'''


def python_function(comment: str, name: str, is_binary: bool) -> str:
    text = " ".join(comment.replace("///", "").split())
    parameters, arguments = "x: Tensor", "raw(x)"
    if is_binary:
        parameters, arguments = "x1: Operand, x2: Operand", "operand(x1), operand(x2)"
        text = re.sub(r"\b[ab]\b(?! [a-z])", lambda found: {"a": "x1", "b": "x2"}[found[0]], text)
    body = f'    """{text}"""\n    return wrap(_core.{name}({arguments}))\n'
    return f"\n\ndef {name}({parameters}, /) -> Tensor:\n{body}"


def generated_files() -> dict[Path, str]:
    found = [
        (comment, name, bool(binary)) for comment, name, binary in DECLARATION.findall((ROOT / HEADER).read_text())
    ]
    found.sort(key=lambda one: [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", one[1])])
    lines = "".join(
        f'  m.def("{name}", static_cast<{"Binary" if is_binary else "Unary"}>(frit::{name}));\n'
        for _, name, is_binary in found
    )
    names = "".join(f'    "{name}",\n' for _, name, _ in found)
    functions = "".join(python_function(*one) for one in found)
    return {
        ROOT / "python/bindings/elementwise_generated.cpp": BINDINGS.format(notice=NOTICE, lines=lines),
        ROOT / "python/frit/_elementwise_generated.py": PACKAGE.format(notice=NOTICE, names=names, functions=functions),
    }


if __name__ == "__main__":
    for path, contents in generated_files().items():
        if not path.exists() or path.read_text() != contents:  # An unchanged file is not compiled again.
            path.write_text(contents)
