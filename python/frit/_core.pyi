import builtins
import enum
from typing import Any

class DType(enum.Enum):
    bool = 0
    uint8 = 1
    int32 = 2
    int64 = 3
    float16 = 4
    bfloat16 = 5
    float32 = 6
    float64 = 7
    @property
    def itemsize(self) -> int: ...
    @property
    def is_floating_point(self) -> builtins.bool: ...

class Device:
    def __init__(self, name: str | Device, /) -> None: ...
    @property
    def type(self) -> str: ...
    @property
    def index(self) -> int: ...

# The rest is internal: the package wraps it in typed functions.
def __getattr__(name: str) -> Any: ...
