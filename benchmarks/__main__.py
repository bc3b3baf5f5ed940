"""Prints the table of `docs/performance.md`. Name benchmarks to run only those."""

import platform
import sys
from importlib.metadata import version

from benchmarks.cluster import cluster
from benchmarks.endurance import million_ops
from benchmarks.formulas import formulas, reductions
from benchmarks.latency import ping, relay, small_chain
from benchmarks.launches import launches
from benchmarks.lists import appending, generation
from benchmarks.measure import report
from benchmarks.products import large_product
from benchmarks.rest import rest
from benchmarks.small_ops import small_ops
from benchmarks.startup import startup
from benchmarks.staying import staying
from benchmarks.training import training
from benchmarks.transfer import transfer
from benchmarks.whole import first_runs, whole_programs
from fartensor_backends.cpu.host import capacity

PACKAGES = ("numpy", "grpcio", "llvmlite", "distributed", "jax", "numexpr", "rpyc")
BENCHMARKS = {
    f.__name__: f
    for f in (
        whole_programs,
        first_runs,
        startup,
        formulas,
        reductions,
        large_product,
        ping,
        small_ops,
        launches,
        million_ops,
        transfer,
        rest,
        staying,
        relay,
        small_chain,
        training,
        appending,
        generation,
        cluster,
    )
}


def main(names):
    if unknown := set(names) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}")
    packages = ", ".join(f"{p} {version(p)}" for p in PACKAGES)
    print(f"{capacity.cores()} cores, Python {platform.python_version()}, {packages}\n")
    report(row for name in names or BENCHMARKS for row in BENCHMARKS[name]())


if __name__ == "__main__":
    main(sys.argv[1:])
