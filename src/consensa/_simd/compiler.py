"""What Numba's compiler can leave out, to shorten the first run."""

import gc
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class KernelCompiler(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _KernelCode(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # or Python would search the compiler's many objects again and again
        try:
            return super().compile_extra(func)
        finally:
            if collecting:
                gc.enable()


class HelperCompiler(Compiler):
    """A helper only ever runs inside its callers, which optimise it and generate its code anew.
    So it stops short of both."""

    def compile_extra(self, func: Any) -> Any:
        context = self.state.targetctx
        self.state.flags.no_compile = True
        self.state.library = _HelperCode(context.codegen(), func.__qualname__)
        result = super().compile_extra(func)
        # Numba files a function under its entry point, for which any new built-in method will do.
        key = object().__sizeof__
        context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _KernelCode(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Skipped, as the passes over the whole module do the same."""
        module.data_layout = self._codegen._data_layout


class _HelperCode(_KernelCode):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
