"""Where blocks run: in this process, on all local cores, or on a Dask cluster."""

import asyncio
import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import forwhom
from forwhom import processes, progress, threads
from forwhom.errors import ForwhomError
from forwhom.simulation.blocks import Block
from forwhom.simulation.tally import Tally

_SECONDS_WITHOUT_WORKERS = 60  # after which a cluster is given up
_KEPT = "A study's folder keeps its progress, so run it again then."


class Workers(NamedTuple):
    run: Callable[[Iterable[Block]], Iterator[Tally]]  # gives the tallies in the blocks' order
    at_once: int


@contextmanager
def workers(n_jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    with threads.using(n_jobs):
        cores = threads.thread_count()
    if scheduler is not None:
        with _dask(scheduler) as client:
            yield Workers(partial(_on_cluster, client), _threads_of(client))
    else:
        try:
            with processes.kept(cores):
                yield Workers(partial(processes.stream, Block.run), cores)
        except (BrokenExecutor, pickle.PicklingError) as error:
            cause = str(error).splitlines()[0]
            raise ForwhomError(f"A worker failed: {cause} Use fewer --jobs. {_KEPT}") from error


@contextmanager
def _dask(address: str) -> Iterator[Any]:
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
    logging.getLogger("distributed.client").addFilter(_is_news)
    with client:
        yield client


def _threads_of(client: Any) -> int:
    return sum(client.nthreads().values()) or 1


def _is_news(record: logging.LogRecord) -> bool:
    """Closing a client that has lost its scheduler logs the traceback of its cancelled retry."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _on_cluster(client: Any, blocks: Iterable[Block]) -> Iterator[Tally]:
    import cloudpickle

    executor = client.get_executor(pure=False)

    def submit(block: Block) -> Any:
        # Only workers open the bytes, so the scheduler needs neither forwhom nor the user's code.
        packed = cloudpickle.dumps(partial(_run_under, forwhom.__version__, block))
        return executor.submit(lambda task: pickle.loads(task)(), packed)

    def result(future: Future[Tally]) -> Tally:
        last_seen = time.monotonic()
        while wait([future], timeout=1).not_done and not future.cancelled():
            known = client.scheduler_info(n_workers=-1)["workers"].values()
            if any(worker["status"] == "running" for worker in known):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen < _SECONDS_WITHOUT_WORKERS:
                progress.listener().notice("Waiting for a Dask worker")
            else:
                raise ForwhomError(
                    f"The Dask cluster has had no running worker for {_SECONDS_WITHOUT_WORKERS} "
                    f"seconds. Start one, or give paused ones more memory. {_KEPT}"
                )
        return future.result()

    try:
        yield from processes.in_order(submit, partial(_threads_of, client), result, blocks)
    except ForwhomError:
        raise
    except Exception as error:
        if client.status != "running" or isinstance(error, OSError | CancelledError):
            raise ForwhomError(f"The Dask scheduler was lost. Start it again. {_KEPT}") from error
        raise ForwhomError(
            f"The Dask cluster cannot run the study. {type(error).__name__}: {error}. Give every "
            f"worker forwhom {forwhom.__version__}, your own modules and enough memory. {_KEPT}"
        ) from error


def _run_under(version: str, block: Block) -> Tally:
    """Another release may draw other numbers, which must not be added to this one's."""
    if version != forwhom.__version__:
        raise ImportError(f"a worker has forwhom {forwhom.__version__}")
    return block.run()
