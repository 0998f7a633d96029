"""How every kernel is compiled and cached."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import caching, codegen, compiler, event, serialize

from forwhom import progress

# Kernels allocate nothing, so they can do without Numba's reference counts, which would cost
# an atomic operation for every array in every call.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Each function states `fastmath` and `forceinline`. Numba would otherwise take them from whichever
# caller it compiled first, and the same seed would round differently from one process to another.
# It shares `x ** 2` between all functions in that way too, so kernels write np.square(x).
_LIBERTIES = {"reassoc", "contract", "nsz", "nnan"}


# Numba checks each signed index for being negative, and adds mixed signs as floats.
signed = cast(Callable[[Any], int], np.int64)
unsigned = cast(Callable[[Any], int], np.uint64)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A cached, GIL-free function that Python calls."""
    # Numba's cache misses edits to a helper in another file, but is keyed on this name.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename).parent):08x}"
    compiled = numba.njit(
        function,
        nogil=True,
        fastmath=False,
        forceinline=False,
        pipeline_class=_Kernel.compiler(),
        **_OPTIONS,
    )
    with suppress(RuntimeError):  # neither the package's folder nor the user's can be written
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call, and that is inlined into them."""
    return _inner(function, fastmath=False, forceinline=True)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call, kept apart so that it is compiled once.

    Its sums may be reordered to use vector units, and it must never meet a NaN.
    """
    return _inner(function, fastmath=_LIBERTIES, forceinline=False)


def inline_routine[Function: Callable[..., Any]](function: Function) -> Function:
    """With a routine's liberties, but inlined as a helper is."""
    return _inner(function, fastmath=_LIBERTIES, forceinline=True)


def _inner[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    options |= {"no_cpython_wrapper": True, "pipeline_class": _Part.compiler()}
    return cast(Function, numba.njit(function, **_OPTIONS, **options))


class _Part(codegen.JITCodeLibrary):  # type: ignore[misc]
    """A function that is only simplified, since each kernel that uses it optimizes it."""

    @classmethod
    @cache
    def compiler(cls) -> type:
        class Compiler(compiler.Compiler):  # type: ignore[misc]
            def compile_extra(self, function: Callable[..., Any]) -> Any:
                self.state.library = cls(self.state.targetctx.codegen(), function.__qualname__)
                self.state.library.enable_object_caching()
                return super().compile_extra(function)

        return Compiler

    def _optimize_final_module(self) -> None:
        self._run_passes(llvm.PipelineTuningOptions(speed_level=0))  # which inlines the helpers
        self._optimize_functions(self._final_module)

    def _run_passes(self, options: Any) -> None:
        builder = llvm.create_pass_builder(self.codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _Kernel(_Part):
    """Its copies of the routines are its own.

    Shared, a call would go to whichever copy was loaded first, and copies may order their sums
    differently. LLVM can also drop the hundreds of arguments that a private routine never reads.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.private  # an internal one would still lend its name
        super()._optimize_final_module()
        options = llvm.PipelineTuningOptions(speed_level=3)
        # Loops of constant length are unrolled by now. The rest are mostly short, and unrolling
        # would give each a second end for the processor to mispredict.
        options.loop_unrolling, options.loop_vectorization = False, True
        self._run_passes(options)


@cache
def _digest(folder: Path) -> int:
    sources = {*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")}
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))


class _CheckedFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """With zlib's checksum, since damaged machine code would crash, or give wrong numbers."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, zlib.compress(serialize.dumps(data), 0))

    def load(self, key: Any) -> Any:
        packed = super().load(key)
        return packed and pickle.loads(zlib.decompress(packed))


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Whatever is wrong with it costs only the time to compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            progress.listener().notice(f"The compiled code in {self.cache_path} is damaged")
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:
            progress.listener().notice(
                f"Compiled code cannot be kept in {self.cache_path}: "
                f"{getattr(error, 'strerror', error)}. NUMBA_CACHE_DIR names another folder."
            )


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"].py_func.__module__.startswith(__package__):
            progress.listener().notice("Compiling for this machine, first run only")

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
