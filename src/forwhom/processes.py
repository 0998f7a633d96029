"""Share work that holds the GIL with a process for each further core. The caller works too."""

import gc
import importlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from forwhom import threads

_AHEAD = 16  # items for each core, so that one slow item idles nobody
_QUEUED = 2  # for each worker, so that its next item is there when it ends one
_IDLE_SECONDS = 20  # after which a worker whose run was killed ends itself


class _Workers(NamedTuple):
    pool: Any
    size: int
    feeders: ThreadPoolExecutor  # which send items on while the caller is busy with its own


_kept: ContextVar[_Workers | None] = ContextVar("processes", default=None)


@contextmanager
def kept(n_jobs: int | None, *modules: str) -> Iterator[None]:
    """Within the block, `stream` has workers. They begin by importing these modules."""
    with threads.using(n_jobs):
        count = threads.thread_count() - 1
    if _kept.get() or not count:
        yield
        return
    from joblib.externals.loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    pool = ProcessPoolExecutor(count, timeout=_IDLE_SECONDS, env=one_thread)
    feeders = ThreadPoolExecutor(_QUEUED * count, "forwhom")
    try:
        for _ in range(count):
            pool.submit(_import, modules)
        with _kept.set(_Workers(pool, count, feeders)):
            yield
    finally:
        feeders.shutdown(wait=False, cancel_futures=True)
        pool.shutdown(kill_workers=True)


def _import(modules: Iterable[str]) -> None:
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # so that no collection looks through the libraries again


def stream[Item, Result](task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`task` of each item, in order."""
    workers = _kept.get()
    return map(task, items) if workers is None else _share(task, items, workers)


def _share[Item, Result](
    task: Callable[[Item], Result], items: Iterable[Item], workers: _Workers
) -> Iterator[Result]:
    offered: dict[Future[Result], Item] = {}
    own: dict[Future[Result], Result] = {}

    def submit(item: Item) -> Future[Result]:
        future = workers.feeders.submit(lambda: workers.pool.submit(task, item).result())
        offered[future] = item
        return future

    def result(future: Future[Result]) -> Result:
        for other, item in offered.items():
            if not future.done() and other not in own and other.cancel():
                own[other] = task(item)
        del offered[future]
        return own.pop(future) if future in own else future.result()

    try:
        yield from in_order(submit, lambda: workers.size + 1, result, items)
    finally:
        for future in offered:
            future.cancel()


def in_order[Item, Result](
    submit: Callable[[Item], Future[Result]],
    count_cores: Callable[[], int],
    result: Callable[[Future[Result]], Result],
    items: Iterable[Item],
) -> Iterator[Result]:
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(submit(item))
        while running and (running[0].done() or len(running) >= _AHEAD * count_cores()):
            yield result(running.popleft())
    while running:
        yield result(running.popleft())
