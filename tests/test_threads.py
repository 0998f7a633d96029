"""Work shared among threads comes back in order, and stops when nobody waits for it."""

import time
from threading import Event, get_ident

import pytest

from forwhom import threads


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_each_item_runs_once_and_comes_back_in_order(jobs):
    ran = []

    def square(item):
        time.sleep(0.001 * (item % 3))
        ran.append((item, get_ident()))
        return item * item, threads.thread_count()

    with threads.using(jobs):
        assert threads.run_each(square, range(60)) == [(n * n, 1) for n in range(60)]
    items, workers = zip(*ran, strict=True)
    assert sorted(items) == list(range(60))
    assert min(jobs, 2) <= len(set(workers)) <= jobs


@pytest.mark.parametrize("failing", [0, 1, 7])
def test_an_error_reaches_the_caller(failing):
    with threads.using(2), pytest.raises(ZeroDivisionError):
        threads.run_each(lambda item: 1 / (item - failing), range(8))


def test_an_interrupt_stops_the_work_nested_in_other_threads():
    begun, steps = Event(), []

    def step(number):
        begun.set()
        time.sleep(0.01)
        steps.append(number)

    def task(item):
        if item == 0:
            begun.wait()
            raise KeyboardInterrupt
        threads.run_each(step, range(1000))

    with threads.using(2), pytest.raises(KeyboardInterrupt):
        threads.run_each(task, range(4))
    assert 0 < len(steps) < 1000
