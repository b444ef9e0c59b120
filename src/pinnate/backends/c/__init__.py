"""The C backend: generated loops and a small runtime, built by the machine's own compiler."""

from collections.abc import Callable, Sequence
from typing import Any

from ...graph import Node
from ..base import Kernel, PointProgram
from ..reference import NumpyBackend
from . import source
from .cache import request
from .compiler import CompileError, Compiler, candidates
from .function import fused_function
from .kernel import CKernel

__all__ = ["CBackend", "CompileError", "find_compiler"]


def find_compiler(chosen: str = "") -> Compiler:
    """The first compiler that works, or the `chosen` one. Raises `CompileError` if none does."""
    failure = CompileError(f"CC={chosen} was not found" if chosen else "no C compiler was found")
    for compiler in candidates(chosen):
        try:
            request(compiler, source.PROBE)[0].result()
        except CompileError as error:
            failure = error
        else:
            return compiler
    raise failure


class CBackend(NumpyBackend):
    """Its arrays are NumPy's."""

    name = "c"

    def __init__(self, compiler: Compiler) -> None:
        self.compiler = compiler

    def kernel(self, program: PointProgram) -> Kernel:
        return CKernel(self.compiler, program)

    def function(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> Callable[..., list[Any]]:
        return fused_function(self.compiler, inputs, outputs)
