"""The timing method, the same as in timing.hpp."""

import sys
import time
from collections.abc import Callable


def serve_blocks(
    call: Callable[[int], object],
    synchronize: Callable[[], object],
    greeting: str = "{}",
    multiple: int = 1,
    warm_up: int = 4,
) -> None:
    """Warms up and greets in JSON. Each empty input line then times a block, and prints one call's seconds."""

    def seconds_for(calls: int) -> float:
        start = time.perf_counter()
        for i in range(calls):
            call(i)
        synchronize()
        return (time.perf_counter() - start) / calls

    seconds_for(warm_up)
    seconds = seconds_for(4)
    print(greeting, flush=True)
    while sys.stdin.readline() == "\n":
        calls = max(int(min(max(16 * seconds, 0.05), 0.3) / seconds / multiple), 1) * multiple
        seconds_for(calls // 4 + 1)  # The other side has run in between.
        print(seconds := seconds_for(calls), flush=True)


def serve_calls(call: Callable[[], object], greeting: str = "{}") -> None:
    """The same for a long call that has run once, and that waits for its own result. A block is one call."""
    print(greeting, flush=True)
    while sys.stdin.readline() == "\n":
        start = time.perf_counter()
        call()
        print(time.perf_counter() - start, flush=True)
