"""The fine-tuning rows: LoRA of rank 16 on all linear layers of a seeded Llama, with a loss on every token."""

import dataclasses
import re
from pathlib import Path

RANK = 16
STEPS = 100  # The data has more than a run takes.


@dataclasses.dataclass
class Work:
    size: str
    rows: int
    length: int
    warm_up: int  # In steps, as is the next.
    block: int
    bits: int | None = None
    memory: int = 0  # The most bytes that frit may use.

    @property
    def tokens(self) -> int:
        return self.rows * self.length


WORK = {
    "lora-135m": Work("135m", 2, 512, warm_up=2, block=1),
    "lora-1b": Work("1b", 4, 1024, warm_up=16, block=8),
    "lora-8b-int4": Work("8b", 1, 2048, warm_up=3, block=1, bits=4, memory=10**10),
}


def resident_bytes(field: str = "VmRSS") -> int:
    """PyTorch does not count its memory on the CPU, so both sides ask the system there."""
    [kilobytes] = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def reset_resident_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
