"""Thread pools for work that releases the GIL: NumPy, LightGBM and compiled loops."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
from joblib import cpu_count
from threadpoolctl import threadpool_limits

# Each thread holds its own copy of a fold, so memory grows with their number.
_MAX_THREADS = 6


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    # BLAS threads would compete with the pool for cores.
    with threadpool_limits(1, user_api="blas"), ThreadPoolExecutor(_get_thread_count()) as pool:
        results = list(pool.map(function, items))
    # The C library keeps what each thread has freed, which over a large fit adds a gigabyte.
    pa.system_memory_pool().release_unused()
    return results


@contextmanager
def map_in_background[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Iterator[Result]]:
    """Yield an iterator of ordered results, computed in a background thread if a core is free."""
    pool = ThreadPoolExecutor(1)
    try:
        yield pool.map(function, items) if _get_thread_count() > 1 else map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _get_thread_count() -> int:
    """Return the pool size. Benchmark workers set OMP_NUM_THREADS to use one core each."""
    return min(int(os.environ.get("OMP_NUM_THREADS") or cpu_count()), _MAX_THREADS)
