"""Run GIL-free work on plain threads, without multiplying them when calls nest."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar

import joblib

from forwhom import progress
from forwhom.errors import require_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int] = ContextVar("threads")
_inside_task: ContextVar[bool] = ContextVar("inside_task", default=False)


@cache
def core_count() -> int:
    return int(joblib.cpu_count())


def thread_count() -> int:
    return 1 if _inside_task.get() else _allowed.get(core_count())


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Within the block use `n_jobs` threads: -1 is all cores, None leaves things as they are."""
    if n_jobs is not None and n_jobs != -1:
        require_count("The number of jobs", n_jobs, 1, 1024)
    token = _allowed.set(core_count() if n_jobs == -1 else n_jobs or thread_count())
    try:
        yield
    finally:
        _allowed.reset(token)


def run_each(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`task` of each item, in order. An interrupt waits only for the tasks under way."""
    workers = min(thread_count(), len(items))
    if workers <= 1:
        return _collect(map(task, items), len(items))
    context = copy_context()
    context.run(_inside_task.set, True)
    pool = ThreadPoolExecutor(workers)
    try:
        return _collect(pool.map(lambda item: context.copy().run(task, item), items), len(items))
    finally:
        pool.shutdown(cancel_futures=True)


def _collect(pending: Iterator[Result], total: int) -> list[Result]:
    results = []
    for result in pending:
        results.append(result)
        if not _inside_task.get():
            progress.listener().advance(len(results), total)
    return results


def batches(total: int, largest: int) -> list[slice]:
    """Slices of at most `largest` that cover `total` and share out evenly among the threads."""
    threads = thread_count()
    count = threads * -(-total // (max(largest, 1) * threads))
    size = -(-total // max(count, 1)) or 1
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
