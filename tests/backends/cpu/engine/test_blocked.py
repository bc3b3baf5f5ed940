"""Fused programs on NumPy's own loops."""

import numpy as np

import fartensor as ft
from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cpu.engine.fused import Engine
from fartensor_backends.cpu.host.workers import Workers
from fartensor_protos import ops
from fartensor_protos.spec import Spec
from tests.support.oracle import LARGE, assert_same
from tests.support.servers import Server


def test_a_server_without_llvm_says_so_and_fuses_all_the_same():
    with Server(patch="import sys; sys.modules['llvmlite'] = None") as server, server.connect():
        x = ft.ones(LARGE)
        assert_same(x * 2 + 1, np.full(LARGE, 3.0))
        assert "LLVM" not in x.device.description
        assert "no compiled tier; the extra 'jit' installs it" in server.log()


def test_a_program_on_slices_leaves_numpys_buffer_size_alone():
    x, out, size = np.ones((400, 401))[:, 1:], np.zeros((400, 400)), np.getbufsize()
    bound = ops.bind(ops.lookup("negative"), (Spec(x.shape, x.dtype),), ())
    program = Program(x.shape, 2, (), (Instruction(bound, (0,), 1),))
    Engine(Workers(1, bool), None).prepare(program).run(x, out)
    assert (out == -1).all()
    assert np.getbufsize() == size
