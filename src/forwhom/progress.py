"""Long steps tell whoever listens how far they are. By default nobody listens."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Listener:
    """Override the events that you want to show."""

    def stage(self, description: str, *, timed: bool = False) -> None:
        """A named step of the job begins. If `timed`, it is one batch of work of even pace."""

    def advance(self, done: int, total: int) -> None:
        """A batch of work within the stage has reached `done` of `total`."""

    def notice(self, message: str) -> None:
        """Something explains a wait."""


_NOBODY = Listener()
_listener: ContextVar[Listener] = ContextVar("listener")


def listener() -> Listener:
    return _listener.get(_NOBODY)


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)
