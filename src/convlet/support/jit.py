"""How kernels are compiled and cached.

A kernel is compiled on its first call, releases the GIL and allocates nothing: the caller passes every buffer. Without
numba's reference counting a call costs half as much, and threads never contend on a shared array's counter.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])
Step = Callable[[int], Any]


@cache
def _digest(source: str) -> int:
    return crc32(Path(source).read_bytes())


def _sources(function: Any, found: set[str]) -> set[str]:
    """The files of `function` and of every kernel and intrinsic that it can reach."""
    if function.__code__.co_filename not in found:
        found.add(function.__code__.co_filename)
        for value in list(function.__globals__.values()):
            if isinstance(value, numba.core.dispatcher.Dispatcher):
                _sources(value.py_func, found)
            elif isinstance(value, numba.core.extending._Intrinsic):
                found.add(value.__wrapped__.__code__.co_filename)
    return found


class _ForgivingCache(FunctionCache):
    """A cache whose faults cost a compilation, never an answer."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only the kernel's own file, and would keep the old code of a callee from another.
        sources = sorted(_sources(self._py_func, {__file__}))
        return super()._index_key(signature, codegen), tuple(map(_digest, sources))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # `load_overload` would first import all that the compiler knows, a third of a short command's time.
            return self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise nearly anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


class _Announcer(event.Listener):
    """The pause would otherwise look like a hang."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        if not self.has_spoken and started.data["dispatcher"].py_func.__module__.startswith("convlet."):
            self.has_spoken = True
            logging.getLogger("convlet").warning(
                "Compiling convlet's kernels for this processor, which takes some seconds the first time."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def _compile(function: Function, fastmath: set[str] | bool) -> Function:
    # A callee that is not inlined exists in two differently optimised copies. A process that has just compiled would
    # call one and a process that read the cache the other, and their results would differ in the last bit.
    options = {"nogil": True, "_nrt": False, "forceinline": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    dispatcher = numba.njit(fastmath=fastmath, **options)(function)
    with suppress(RuntimeError):  # No folder is writable.
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile `function` with exact IEEE arithmetic."""
    return _compile(function, fastmath=False)


def float_kernel(function: Function) -> Function:
    """Compile `function`, letting sums be vectorised. Their order is then fixed by the processor, not by the data."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def bind(function: Any, *arguments: Any) -> Step:
    """Fix all of a kernel's arguments but its last, which is a count. Calls then skip numba's dispatch on types."""
    return partial(function.compile((*map(numba.typeof, arguments), numba.int64)), *arguments)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(arguments[0], pointer), number(0), number(3), number(1)])

    return numba.void(address), generate


@intrinsic
def opaque(typing: Any, number: Any) -> Any:
    """The same whole number, of which the compiler then knows nothing.

    So it cannot unroll the loop round it, which would give the processor more to guess. Wrong guesses are much of the
    time that a short text takes.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.asm(ir.FunctionType(arguments[0].type, [arguments[0].type]), "", "=r,0", arguments, False)

    return number(number), generate


@intrinsic
def either(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`then if test else otherwise`, in the type of `then`, and without a branch for the processor to guess."""
    kind = numba.types.unliteral(then)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(numba.boolean, kind, kind), generate


@kernel
def prefetch_row(matrix: Any, row: int) -> None:
    """Start to bring a row into the processor's cache. This is only a hint, so any row number is safe."""
    start = numba.int64(matrix.ctypes.data) + row * matrix.strides[0]
    for address in range(start, start + matrix.strides[0], 64):
        prefetch(opaque(address))
