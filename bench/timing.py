"""The timing method, the same as in timing.hpp."""

import sys
import time
from collections.abc import Callable


def serve_blocks(
    call: Callable[[int], object], synchronize: Callable[[], object], greeting: str = "{}", multiple: int = 1
) -> None:
    """Warms up and greets in JSON. Each empty input line then times a block of 0.1 s, and prints one call's seconds."""

    def seconds_for(calls: int) -> float:
        start = time.perf_counter()
        for i in range(calls):
            call(i)
        synchronize()
        return (time.perf_counter() - start) / calls

    seconds_for(4)
    calls = max(int(0.1 / seconds_for(4) / multiple), 1) * multiple
    print(greeting, flush=True)
    while sys.stdin.readline() == "\n":
        seconds_for(calls // 4 + 1)  # The other side has run in between.
        print(seconds_for(calls), flush=True)
