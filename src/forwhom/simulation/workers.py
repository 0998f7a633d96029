"""Where blocks run: in this process, on all local cores, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial

from forwhom import threads
from forwhom.errors import ForwhomError
from forwhom.simulation.blocks import Block
from forwhom.simulation.tally import Tally

RunBlocks = Callable[[Iterable[Block]], Iterator[Tally]]

_BLOCKS_AHEAD = 8  # for each worker, so that one slow block idles nobody
_IDLE_SECONDS = 20  # after which a local worker whose run was killed ends itself


@contextmanager
def workers(n_jobs: int | None, scheduler: str | None) -> Iterator[RunBlocks]:
    """A function that gives the blocks' tallies in the blocks' order, however they were run."""
    with threads.using(n_jobs):
        cores = threads.thread_count()
    if scheduler is not None:
        with _dask(scheduler) as run:
            yield run
    elif cores == 1:
        yield partial(map, Block.run)
    else:
        from joblib.externals.loky import ProcessPoolExecutor

        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
        pool = ProcessPoolExecutor(cores, timeout=_IDLE_SECONDS, env=one_thread)
        try:
            yield partial(_in_order, pool, lambda: cores)
        finally:
            pool.shutdown(kill_workers=True)


@contextmanager
def _dask(address: str) -> Iterator[RunBlocks]:
    try:
        from distributed import Client
    except ImportError as error:
        raise ForwhomError(
            '--scheduler needs Dask. In forwhom\'s folder, run: pip install ".[cluster]"'
        ) from error
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ForwhomError(
            f"No Dask scheduler answers at {address!r}. Give its address, as in tcp://host:8786."
        ) from error
    with client:
        yield partial(
            _in_order, client.get_executor(pure=False), lambda: sum(client.nthreads().values())
        )


def _in_order(
    executor: Executor, count_workers: Callable[[], int], blocks: Iterable[Block]
) -> Iterator[Tally]:
    running: deque[Future[Tally]] = deque()
    for block in blocks:
        running.append(executor.submit(Block.run, block))
        if len(running) >= _BLOCKS_AHEAD * max(count_workers(), 1):
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
