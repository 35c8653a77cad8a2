"""Compiler pipelines that shorten the first run.

numba optimises each function and turns it into machine code, together with a copy of all that it calls.
A helper ten calls deep is thus compiled ten times. Here a helper is only translated into LLVM's language,
and the function that Python calls is optimised once, with all its helpers.

`pipeline_class` and custom passes are described in numba's manual, under "Customizing the Compiler".
`_Unoptimised` and `_Translate` also rely on its internals, which tests/test_compilation.py holds.
"""

import gc
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import LoweringPass, PassManager, register_pass

# Of numba's 25 passes, those that plain arithmetic needs. The rest serve closures, generators, `with`,
# `raise`, array expressions and reference counts, none of which a helper may use.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
)


class Helper(compiler.CompilerBase):
    """For a function that only compiled code calls."""

    def define_pipelines(self) -> list[PassManager]:
        """One pass does all, since numba prints the arguments' types before each, and records are long."""
        manager = PassManager("helper")
        manager.add_pass(_Translate)
        manager.finalize()
        return [manager]


class EntryPoint(compiler.Compiler):
    """numba's usual pipeline, for a function that Python calls."""

    def compile_extra(self, func: Callable[..., Any]) -> Any:
        """Compile with garbage collection paused: it would go through the compiler's objects many times."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()


class _Unoptimised(codegen.JITCodeLibrary):
    """LLVM code that is only ever linked into its callers."""

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Only tidy up, which leaves much less to copy into each caller."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        machine = llvm.Target.from_triple(module.triple).create_target_machine()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Translate(LoweringPass):
    """From a helper's bytecode to LLVM code, with no machine code."""

    _name = "online_markov_translate"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        state.library = _Unoptimised(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        for step in _PASSES:
            step().run_pass(state)
        # Callers look a function up by its machine code's Python wrapper. Any built-in method will do in
        # its place, if it is this function's alone, since Python never calls it.
        key = state.library.__sizeof__
        state.targetctx.insert_user_function(key, state.cr.fndesc, [state.library])
        state.cr = state.cr._replace(cfunc=key)
        return typed_passes.NoPythonBackend().run_pass(state)
