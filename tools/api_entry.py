from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """One public declaration."""

    section: str  # Empty for a member, which follows its class.
    depth: int
    declaration: str
    comment: str
    promises: list[str]  # Lines that stay true for as long as programs that use it keep working.
