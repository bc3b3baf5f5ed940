"""Reading CSV, against `numpy.loadtxt`. Run it as `python -m benchmarks.tables`."""

import io
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np

from fartensor_formats import csv
from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader


def _read(data: bytes) -> None:
    csv.read(Reader(io.BytesIO(data)), csv.Options(), "{}={}".format)


def _loadtxt(data: bytes) -> None:
    np.loadtxt(io.TextIOWrapper(io.BytesIO(data)), delimiter=",")


def _seconds(parse: Callable[[bytes], None], data: bytes) -> str:
    runs = timeit.repeat(partial(parse, data), timer=time.process_time, number=1, repeat=5)
    return f"{min(runs):.2f} s"


def main() -> None:
    values = np.random.default_rng(0).normal(size=(100_000, 10))
    full, short = (b"".join(csv.encode(Payload.of(x))) for x in (values, values.round(2)))
    for name, data in {"17 digits": full, "2 decimals": short}.items():
        print(f"{name}: {_seconds(_read, data)}; loadtxt {_seconds(_loadtxt, data)}")
    for name, data in {
        "decimal commas": short.replace(b",", b";").replace(b".", b","),
        "NA throughout": short.replace(b",0.5,", b",NA,"),
        "Unicode minus": short.replace(b"-", "\u2212".encode()),
    }.items():
        print(f"{name}: {_seconds(_read, data)}")


if __name__ == "__main__":
    main()
