"""`python -m fartensor_backends.cuda` checks what can be checked of an install without a GPU."""

import cupy

from fartensor_backends._fused import Program
from fartensor_backends.cuda import compiler, libraries, maps, programs
from fartensor_protos import ops
from fartensor_protos.dtypes import FLOAT16
from fartensor_protos.spec import Spec

libraries.load()
tanh = ops.bind_named("tanh", (Spec((1,), FLOAT16),))
body, _ = programs.translate(Program.of(tanh))
binary = compiler.compile_for(90, maps.packed_source(body, "aa"))
version = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
print(f"CuPy {cupy.__version__}; NVRTC {version} compiled a kernel for sm_90 ({len(binary)} bytes)")
print("cuBLAS, cuSOLVER and cuFFT were loaded")
