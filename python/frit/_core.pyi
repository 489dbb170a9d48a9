import builtins
import enum
from typing import Any

class DType(enum.Enum):
    bool = 0
    int8 = 1
    int16 = 2
    int32 = 3
    int64 = 4
    uint8 = 5
    uint16 = 6
    uint32 = 7
    uint64 = 8
    float8_e4m3fn = 9
    float8_e5m2 = 10
    float16 = 11
    bfloat16 = 12
    float32 = 13
    float64 = 14
    complex64 = 15
    complex128 = 16
    @property
    def itemsize(self) -> int: ...
    @property
    def is_floating_point(self) -> builtins.bool: ...
    @property
    def is_complex(self) -> builtins.bool: ...

class Device:
    def __init__(self, name: str | Device, /) -> None: ...
    @property
    def type(self) -> str: ...
    @property
    def index(self) -> int: ...

# The rest is internal: the package wraps it in typed functions.
def __getattr__(name: str) -> Any: ...
