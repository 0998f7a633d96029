"""Progress on the terminal; as plain lines where the output is a file or a pipe."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from forwhom import progress


class _Display(progress.Listener):
    def __init__(self, bar: Progress) -> None:
        self._bar, self._task = bar, bar.add_task("Starting", total=None)
        self._said: set[str] = set()

    def stage(self, description: str) -> None:
        self._bar.update(self._task, description=description, completed=0)
        if not self._bar.console.is_terminal:
            self.notice(description)

    def advance(self, done: int, total: int) -> None:
        # One short of the end, since Rich stops the clock of a task that is complete.
        self._bar.update(self._task, completed=done, total=total + 1e-9)

    def notice(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._bar.console.print(message, markup=False, highlight=False, soft_wrap=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    console = Console(stderr=True)
    text = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(), text, BarColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    with bar, progress.listening(_Display(bar)):
        yield
