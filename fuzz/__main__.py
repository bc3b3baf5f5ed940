"""Fuzz the server's compiled decoder and loop, under AddressSanitizer and UBSan.

It needs Linux, clang, and the `fuzz` extra. A finding is saved under build/fuzz/findings, and the
exit status is then not 0. Other options, such as -print_coverage=1, go to libFuzzer.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from fuzz import build, inputs

FIRST_INPUTS = 200
HANG_SECONDS = 60


def main() -> int:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=int, default=3600, help="not counting the build")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 1 << 31))
    parser.add_argument("--corpus", type=Path, help="a folder that keeps inputs from run to run")
    parser.add_argument("--replay", type=Path, help="list the commands of a finding, and run it")
    parser.add_argument("--plant", choices=build.BUGS, help="a bug that the run should then find")
    options, others = parser.parse_known_args()
    if options.seconds < 1 or not 0 < options.seed < 1 << 31:
        parser.error("--seconds and --seed must be from 1 to 2**31 - 1")

    modules = build.build(options.plant)
    findings = build.FOLDER / "findings"
    findings.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "fuzz.target", modules, f"-artifact_prefix={findings}/"]
    command += f"-timeout={HANG_SECONDS}", "-rss_limit_mb=4096", *others
    with tempfile.TemporaryDirectory() as scratch:
        if options.replay:
            print(inputs.case_for(options.replay.read_bytes()), flush=True)
            command.append(options.replay.resolve())
        else:
            for number, data in enumerate(inputs.first_inputs(options.seed, FIRST_INPUTS)):
                Path(scratch, str(number)).write_bytes(data)
            command += f"-seed={options.seed}", f"-max_total_time={options.seconds}"
            command += f"-max_len={inputs.MOST_BYTES}", "-len_control=0", "-print_final_stats=1"
            command.append("-print_funcs=0")
            if options.corpus:
                options.corpus.mkdir(parents=True, exist_ok=True)
                command.append(options.corpus.resolve())
            command.append(scratch)
        return int(subprocess.run(command, cwd=build.ROOT, env=environment()).returncode != 0)


def environment() -> dict[str, str]:
    atheris = find_spec("atheris")
    if atheris is None:
        sys.exit("atheris is not installed; use `make fuzz`, or install the `fuzz` extra")
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FARTENSOR_")}
    return inherited | {
        "LD_PRELOAD": str(Path(atheris.origin).parents[1] / "asan_with_fuzzer.so"),
        # The interpreter never frees some of its memory, so leaks are left to the accounts.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:allow_addr2line=1"
        ":handle_abort=1:malloc_context_size=4:redzone=32",
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTHONMALLOC": "malloc",  # Python's own pools have no red zones.
        "PYTHONHASHSEED": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }


if __name__ == "__main__":
    sys.exit(main())
