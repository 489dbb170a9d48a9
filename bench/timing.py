"""The timing method, the same as in frit_bench.cpp."""

import time
from collections.abc import Callable


def time_blocks(call: Callable[[int], object], synchronize: Callable[[], object]) -> list[float]:
    """The seconds that one call took in each of nine blocks of about 0.1 s, after a warm-up."""

    def seconds_for(calls: int) -> float:
        start = time.perf_counter()
        for i in range(calls):
            call(i)
        synchronize()
        return (time.perf_counter() - start) / calls

    seconds_for(4)
    calls = max(int(0.1 / seconds_for(4)), 1)
    seconds_for(calls)
    return [seconds_for(calls) for _ in range(9)]
