"""Builds the compiled modules. Without a C compiler, the package is installed without them."""

from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

ROOTS = ["protos", "formats", "client", "backends", "server", "conformance"]


def extension(root: str, source: Path) -> Extension:
    return Extension(
        ".".join(source.relative_to(root).with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[numpy.get_include(), "backends/fartensor_backends/cpu/native"],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
    )


extensions = cythonize(
    [extension(root, source) for root in ROOTS for source in sorted(Path(root).rglob("*.pyx"))],
    include_path=ROOTS,
    build_dir="build/cython",
    compiler_directives={
        "boundscheck": False,
        "cdivision": True,
        "infer_types": True,
        "language_level": 3,
        "wraparound": False,
    },
    quiet=True,
)
for built in extensions:
    built.optional = True  # `cythonize` does not carry it over.

setup(ext_modules=extensions)
