"""Builds the compiled modules. Without a C compiler, the package is installed without them.

FARTENSOR_EXTENSIONS=required makes that an error, and FARTENSOR_EXTENSIONS=skip does not try.
"""

import os
import shutil
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py
from setuptools.errors import BaseError, CCompilerError

ROOTS = ["protos", "formats", "client", "backends", "server", "conformance"]
DIRECTIVES = {
    "boundscheck": False,
    "cdivision": True,
    "infer_types": True,
    "language_level": 3,
    "wraparound": False,
}
POLICY = os.environ.get("FARTENSOR_EXTENSIONS") or "optional"
if POLICY not in ("optional", "required", "skip"):
    raise SystemExit(f"FARTENSOR_EXTENSIONS must be optional, required or skip, not {POLICY!r}")


def files(pattern: str) -> list[Path]:
    return [path for root in ROOTS for path in sorted(Path(root).rglob(pattern))]


def extension(source: Path) -> Extension:
    headers = files("*.h")
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [source.as_posix()],
        include_dirs=[numpy.get_include(), *(header.parent.as_posix() for header in headers)],
        depends=[header.as_posix() for header in headers],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),  # Whichever NumPy it is built with.
        ],
    )


class BuildAllOrNone(build_ext):
    """The modules call into each other, so some of them are of no use without the rest."""

    def run(self) -> None:
        in_tree = list(self.get_output_mapping().values())
        try:
            super().run()
        except (BaseError, CCompilerError) as error:
            self.inplace = False
            for built in [*in_tree, *self.get_outputs()]:
                Path(built).unlink(missing_ok=True)
            if POLICY == "required":
                raise
            self.warn(f"fartensor will be slower, without its compiled parts: {error}")
            self.extensions = []

    def build_extensions(self) -> None:
        """Cython runs only now, since metadata and an sdist have no need of it."""
        translated = cythonize(
            self.extensions,
            include_path=ROOTS,
            build_dir="build/cython",
            compiler_directives=DIRECTIVES,
            force=self.force,
            quiet=True,
        )
        for module, in_c in zip(self.extensions, translated, strict=True):
            module.sources = in_c.sources
            module.define_macros = list({*module.define_macros, *in_c.define_macros})
            # Debugging information would be most of the wheel, and slows the build. GCC's own
            # `memset` of a tensor's fields takes a tenth of an op on scalars.
            if self.compiler.compiler_type == "unix" and "CFLAGS" not in os.environ:
                module.extra_compile_args = ["-g0", "-fno-builtin-memset"]
        self.parallel = self.parallel or True
        super().build_extensions()


class BuildWithPaths(build_py):
    """For several roots, setuptools installs only an import hook, which editors cannot follow."""

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            paths = Path(self.get_finalized_command("install").install_lib, "fartensor.pth")
            paths.write_text("".join(f"{Path(root).resolve()}\n" for root in ROOTS), "utf-8")


class FreshWheel(bdist_wheel):
    """What an earlier build left would be packed too, even if its source has been deleted."""

    def run(self) -> None:
        if not self.skip_build:
            shutil.rmtree(self.get_finalized_command("build").build_lib, ignore_errors=True)
        super().run()


setup(
    ext_modules=[] if POLICY == "skip" else [extension(source) for source in files("*.pyx")],
    cmdclass={"bdist_wheel": FreshWheel, "build_ext": BuildAllOrNone, "build_py": BuildWithPaths},
)
