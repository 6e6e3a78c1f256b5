"""How kernels are compiled and cached.

A kernel is compiled on its first call, releases the GIL and allocates nothing: the caller passes every buffer. Without
numba's reference counting a call costs half as much, and threads never contend on a shared array's counter.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from zlib import crc32

import numba
from llvmlite import ir
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.extending import intrinsic

from convlet.kernels import compiler, simd
from convlet.kernels.compiler import Kernel
from convlet.kernels.simd import INT32, call

Step = Callable[[int], Any]  # A kernel with every argument bound but the last, which is a count.


@cache
def _digest(source: str) -> int:
    return crc32(Path(source).read_bytes())


def _source_files(function: Any, files: set[str]) -> set[str]:
    """Add to `files` the source files of `function` and of every kernel and intrinsic that it can reach."""
    if function.__code__.co_filename not in files:
        files.add(function.__code__.co_filename)
        for value in list(function.__globals__.values()):
            if isinstance(value, numba.core.dispatcher.Dispatcher):
                _source_files(value.py_func, files)
            elif isinstance(value, numba.core.extending._Intrinsic):
                files.add(value.__wrapped__.__code__.co_filename)
    return files


def has_compiled() -> bool:
    """Return whether this process has had to compile a kernel."""
    return _announce_compiling.cache_info().currsize > 0


@cache
def _announce_compiling() -> None:
    """Warn, once in a process, that kernels are being compiled. The pause would look like a hang."""
    logging.getLogger("convlet").warning(
        "Compiling convlet's kernels for this processor, which takes some seconds the first time."
    )


class _CheckedCacheFile(IndexDataCacheFile):
    """A cache file that stores each kernel's key beside its machine code, and checks it on loading.

    numba writes the index before the code, and reuses the names of old files. So after a full disk, a kill or a race
    between processes, the index can point a key at another kernel's code.
    """

    def _full_key(self, key: Any) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key

    def save(self, key: Any, code: Any) -> None:
        super().save(key, (self._full_key(key), code))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        return entry[1] if entry and entry[0] == self._full_key(key) else None


class _FaultTolerantCache(FunctionCache):
    """A cache in which a damaged or unwritable file causes a recompilation, never an error or a wrong answer."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only the kernel's own file, and would keep the old code of a callee from another.
        sources = sorted(_source_files(self._py_func, {__file__, compiler.__file__, simd.__file__}))
        return super()._index_key(signature, codegen), tuple(map(_digest, sources))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # `load_overload` would first import all that the compiler knows, a third of a short command's time.
            compiled = self._load_overload(signature, context)
        except Exception:  # Unpickling a damaged file can raise nearly anything.
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce_compiling()


def _compile[Function: Callable[..., Any]](function: Function, **settings: Any) -> Function:
    options = {"nopython": True, "nogil": True, "_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
    dispatcher: Any = Kernel(function, options | settings)
    try:
        dispatcher._cache = _FaultTolerantCache(function)
    except RuntimeError:  # No folder is writable.
        dispatcher._cache = _NoCache()
    return dispatcher


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with exact IEEE arithmetic."""
    return _compile(function)


def float_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, letting sums be vectorised. Their order is then fixed by the processor, not by the data."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def kernel_with_gil[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` to keep the GIL, as it must if it calls Python's own API."""
    return _compile(function, nogil=False)


class Constant(int):
    """An argument of `bind` that is compiled into the kernel, as the width of a SIMD vector has to be."""


def blocks_for(columns: int) -> tuple[Constant | None, Constant]:
    """Return how many columns of some rows to sum at a time, in registers: before the last block, and in it.

    LLVM is slow with a width that is not a power of two. None says that there is only the last block.
    """
    last = max(8, 1 << ((columns - 1) % 64).bit_length())
    return Constant(64) if columns > 64 else None, Constant(last)


def _type_of(argument: Any) -> Any:
    return numba.types.literal(int(argument)) if type(argument) is Constant else numba.typeof(argument)


def compiled_for(function: Any, *arguments: Any) -> Callable[..., Any]:
    """Return a kernel's version for the types of these arguments, and then a count."""
    return function.compile((*map(_type_of, arguments), numba.int64))


def bind(function: Any, *arguments: Any) -> Step:
    """Fix all of a kernel's arguments but its last, which is a count. Calls then skip numba's dispatch on types."""
    return partial(compiled_for(function, *arguments), *arguments)


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to bring the cache line at an integer address into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        is_write, locality, is_data = INT32(0), INT32(3), INT32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, is_write, locality, is_data)

    return numba.void(address), generate


@intrinsic
def opaque(typing: Any, number: Any) -> Any:
    """Return an integer unchanged, through an optimisation barrier.

    The compiler then cannot unroll the loop round it, which would add branches. Mispredicted branches are much of the
    time that a short text takes.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.asm(ir.FunctionType(arguments[0].type, [arguments[0].type]), "", "=r,0", arguments, False)

    return number(number), generate


@intrinsic
def select(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if test else otherwise`, in the type of `then`, without a branch."""
    result = numba.types.unliteral(then)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(numba.boolean, result, result), generate


def has_cache() -> bool:
    """Return whether there is a folder in which compiled kernels can be kept."""
    return not isinstance(prefetch_row._cache, _NoCache)  # type: ignore[attr-defined]


@kernel
def prefetch_row(matrix: Any, row: int) -> None:
    """Start to bring a row into the processor's cache. This is only a hint, so any row number is safe."""
    start = numba.int64(matrix.ctypes.data) + row * matrix.strides[0]
    for address in range(start, start + matrix.strides[0], 64):
        prefetch(opaque(address))
