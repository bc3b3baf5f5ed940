"""The compiled tier: hot fused programs as machine code, through LLVM. It needs the extra `jit`.

Arithmetic is compiled, with no contraction or reordering. Every other op is a call to NumPy's own
inner loop. So a program gives the same values before and after it has been compiled.
"""

from fartensor_backends.cpu.engine.jit.compiler import Compiled, Compiler, open_compiler

__all__ = ["Compiled", "Compiler", "open_compiler"]
