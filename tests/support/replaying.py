"""The CPU, made to replay what repeats. A GPU's stand-in takes long to compile each kernel."""

import numpy as np

from fartensor_backends.cpu import CpuBackend

REPLAYING = """
from fartensor_backends import cpu
from tests.support.replaying import ReplayingBackend
cpu.CpuBackend = ReplayingBackend
"""
"""A server's `patch`."""

PATIENT = """
from fartensor_protos import limits
from fartensor_server.engine import commands
commands._BUSY_BYTES, limits.MAX_LAZY_PAUSE_SECONDS, limits.MAX_LAZY_SECONDS = 0, 5, 60
"""
"""A patch by which routines and fused programs do not depend on how busy the machine is."""


class ReplayingBackend(CpuBackend):
    records = True

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.crew = None

    def record(self, launches):
        return lambda: [x.run(*x.arrays) for x in launches]

    def copy_all(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            np.copyto(target, source)
