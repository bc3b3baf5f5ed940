"""Prints the figures of `docs/performance.md`. Name trials to run only those."""

import sys

from benchmarks.measure import report
from benchmarks.stress.bodies import bodies
from benchmarks.stress.crowd import crowd
from benchmarks.stress.cuts import cuts
from benchmarks.stress.messages import messages
from benchmarks.stress.neighbours import neighbours
from benchmarks.stress.scale import scale
from benchmarks.stress.stops import stops
from benchmarks.stress.sweep import sweep

TRIALS = {x.__name__: x for x in (cuts, crowd, neighbours, sweep, stops, bodies, messages, scale)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TRIALS):
        sys.exit(f"no trial {', '.join(unknown)}; there are {', '.join(TRIALS)}")
    sys.exit(bool(report(row for name in sys.argv[1:] or TRIALS for row in TRIALS[name]())))
