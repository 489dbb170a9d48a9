"""The sides that are compared, and a job: one side of one model."""

from dataclasses import dataclass
from pathlib import Path

PEER_SIDES = ["eager", "inductor"]
FRIT_SIDES = ["frit", "frit-compiled", "frit-api"]
COMPILED_SIDES = ["inductor", "frit-compiled"]


@dataclass(frozen=True)
class Job:
    name: str
    side: str
    device: str  # PyTorch's for a peer, otherwise frit's.

    @property
    def on_cpu(self) -> bool:
        return self.device == "cpu"

    @property
    def label(self) -> str:
        return f"{self.name}.{self.side}.{self.device}"


@dataclass(frozen=True)
class Settings:
    seconds: float  # Of the timed blocks of a job.
    warm_caches: bool
    inductor_mode: str
    profiles: Path | None
    logs: Path
    scratch: Path
