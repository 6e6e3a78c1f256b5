"""numba's compiler, without the work that kernels do not need. A first run then takes less time.

numba would give each callee a wrapper for Python, optimise it, make machine code of it and cache that, and then use
only its IR. So inside a kernel, another kernel stands for an intrinsic that makes just the IR. The whole is optimised
once, where numba does so three times.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import cgutils, compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher, cpu_target
from numba.extending import intrinsic

# These are for closures, array expressions, `with` blocks and numba's own ways of inlining and unrolling.
_UNUSED_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
}


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _CalleeLibrary(_Library):
    """IR that only its callers optimise and load."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        library_class = _CalleeLibrary if state.flags.no_compile else _Library
        state.library = library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [step for step in pipeline.passes if step[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


def _inlined(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return an intrinsic that does what `function` does."""

    @cache
    def compiled(argument_types: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, options | {"no_cpython_wrapper": True, "forceinline": True})
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        return compiler.compile_extra(*contexts, function, argument_types, None, flags, {}, pipeline_class=_Compiler)

    @intrinsic
    def call(typing: Any, *argument_types: Any) -> Any:
        # A constant would get a version of its own, though LLVM propagates it anyway.
        result = compiled(tuple(map(types.unliteral, argument_types)))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([result.library])
            return context.call_internal(
                builder, result.fndesc, result.signature, cgutils.unpack_tuple(builder, arguments[0])
            )

        return result.signature.return_type(types.StarArgTuple(result.signature.args)), generate

    return call


class Kernel(CPUDispatcher):
    """A compiled function, which Python can call and other kernels can inline."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=_Compiler)
        self._intrinsic: Any = None

    @property
    def _numba_type_(self) -> Any:
        if self._intrinsic is None:
            self._intrinsic = _inlined(self.py_func, self.targetoptions)
            self.typingctx.refresh()
        return self.typingctx.resolve_value_type(self._intrinsic)
