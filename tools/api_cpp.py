"""Reads the public C++ API from the headers, with libclang."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clang import cindex
from clang.cindex import AccessSpecifier, CursorKind, PrintingPolicyProperty

from api_entry import Entry

CLASSES = {CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL, CursorKind.CLASS_TEMPLATE}
FUNCTIONS = {
    *(CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE, CursorKind.CXX_METHOD),
    *(CursorKind.CONSTRUCTOR, CursorKind.CONVERSION_FUNCTION),
}
OTHERS = {
    *(CursorKind.FIELD_DECL, CursorKind.VAR_DECL, CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPE_ALIAS_TEMPLATE_DECL),
    *(CursorKind.ENUM_DECL, CursorKind.ENUM_CONSTANT_DECL, CursorKind.CONCEPT_DECL),
}
# SmallVector is public under the name Shape.
HIDDEN = re.compile(r"frit::detail::(?!SmallVector).*|.*::(frit_\w+|visit_members|<deduction guide.*)")
FROM_MEMBER_MACROS = re.compile(r"\bFrit[A-Z]")
DECORATION = re.compile(r"__attribute__\(\(.*?\)\) ?|\[\[nodiscard[^]]*]] ?|\binline |(?<!=) \{\s*\}$| = default\b")


def printed(cursor: Any) -> str:
    policy = cindex.PrintingPolicy.create(cursor)
    policy.set_property(PrintingPolicyProperty.TerseOutput, True)
    policy.set_property(PrintingPolicyProperty.PolishForDeclaration, True)
    text = " ".join(cursor.pretty_printed(policy).split())
    if cursor.kind in CLASSES or cursor.kind == CursorKind.ENUM_DECL:
        text = re.sub(r"^(class .*) : detail::\w+$", r"\1", text.split(" {")[0])  # A private base promises nothing.
    return DECORATION.sub("", text).strip()


def calls(function: Any) -> Iterator[str]:
    """One line for each number of arguments that it takes, so that a new default parameter only adds a line."""
    whole = printed(function)
    parameters = [printed(child) for child in function.get_children() if child.kind == CursorKind.PARM_DECL]
    listed = f"({', '.join(parameters)})"
    required = len(list(itertools.takewhile(lambda parameter: " = " not in parameter, parameters)))
    for count in range(required, len(parameters) + 1):
        yield whole.replace(listed, f"({', '.join(parameters[:count])})", 1)


def comment_on(cursor: Any) -> str:
    return " ".join(re.sub(r"^\s*///<?", "", cursor.raw_comment or "", flags=re.MULTILINE).split())


def entries_in(parent: Any, scope: str, depth: int, include: Path) -> Iterator[Entry]:
    fields = 0
    for cursor in parent.get_children():
        file = Path(cursor.location.file.name) if cursor.location.file else Path()
        is_private = cursor.access_specifier == AccessSpecifier.PRIVATE
        name = f"{scope}::{cursor.spelling}".removeprefix("::")
        if not file.is_relative_to(include) or is_private or HIDDEN.fullmatch(name):
            continue
        if cursor.kind in FUNCTIONS and FROM_MEMBER_MACROS.search(printed(cursor)):
            continue
        is_type = cursor.kind in CLASSES or cursor.kind == CursorKind.ENUM_DECL
        if cursor.kind == CursorKind.NAMESPACE:
            yield from entries_in(cursor, name, 0, include)
            continue
        if cursor.kind in FUNCTIONS and not cursor.is_deleted_method() and cursor.canonical == cursor:
            promises = list(dict.fromkeys(calls(cursor)))
        elif cursor.kind == CursorKind.FIELD_DECL:  # Initializers depend on the order.
            promises, fields = [f"{printed(cursor)}, field {fields}"], fields + 1
        elif cursor.is_definition() if is_type else cursor.kind in OTHERS:
            promises = [printed(cursor)]
        else:
            continue
        prefix = "protected: " if cursor.access_specifier == AccessSpecifier.PROTECTED else ""
        page = f"`<{file.relative_to(include).as_posix()}>`, in `{scope}`" if depth == 0 else ""
        yield Entry(page, depth, prefix + printed(cursor), comment_on(cursor), [f"{scope}: {one}" for one in promises])
        if is_type:
            yield from entries_in(cursor, name, depth + 1, include)


def read(include: Path, flags: list[str]) -> list[Entry]:
    headers = sorted(include.rglob("*.hpp"))
    source = "".join(f"#include <{header.relative_to(include).as_posix()}>\n" for header in headers)
    unit = cindex.Index.create().parse("all.cpp", ["-std=c++20", f"-I{include}", *flags], [("all.cpp", source)])
    if errors := [str(found) for found in unit.diagnostics if found.severity >= cindex.Diagnostic.Error]:
        raise SystemExit("\n".join(errors))
    return list(entries_in(unit.cursor, "", 0, include))
