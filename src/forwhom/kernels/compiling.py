"""How every kernel is compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from forwhom import progress

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without Numba's reference counts, which would cost
# an atomic operation for every array in every call.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


# Numba checks each signed index for being negative, and adds mixed signs as floats.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)


def kernel(function: Function) -> Function:
    """A cached, GIL-free function that Python calls."""
    # Numba's cache misses edits to a helper in another file, but is keyed on this name.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # neither the package's folder nor the user's can be written
        compiled.enable_caching()
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """A function that only kernels call, and that is inlined into them."""
    compiled = numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiled)


def routine(function: Function) -> Function:
    """A function that only kernels call, kept apart so that it is compiled once.

    Its sums may be reordered to use vector units, and it must never meet a NaN.
    """
    liberties = {"reassoc", "contract", "nsz", "nnan"}
    compiled = numba.njit(function, fastmath=liberties, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiled)


@cache
def _digest(folder: Path) -> int:
    sources = {*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith(__package__):
            progress.listener().notice("Compiling for this machine, first run only")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
