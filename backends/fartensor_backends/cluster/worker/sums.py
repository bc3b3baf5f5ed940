"""The two ends of a sum of floats that is taken in parts.

In between, a part is its plain total and its shrunk one, stacked, and parts are simply added.
"""

import numpy as np

from fartensor_backends._headroom import Total
from fartensor_backends.cluster.worker import works
from fartensor_backends.cluster.worker.engine import Memory
from fartensor_backends.cluster.worker.recipes import Inputs
from fartensor_backends.cluster.worker.works import Window
from fartensor_backends.cpu.kernels.elementwise import castable
from fartensor_protos.dtypes import FLOAT64


def part(code: bytes, terms: Window, inputs: Inputs) -> Memory:
    """`code` is that of a `sum` that keeps its axes."""
    engine = inputs.engine
    bound, _ = engine.kernel(code)
    (spec,), result = bound.outputs, works.launch(code, [terms], inputs)
    assert not isinstance(result, tuple)
    total = Total(engine.download(engine.view(result, spec), spec))
    if not np.isfinite(total.plain).all():
        (array,) = works.arrays_of([terms], inputs)
        values = castable(engine.download(array, terms.spec), spec.dtype)
        again = Total.of(values, bound.params["axis"], np.promote_types(spec.dtype, FLOAT64))
        total = Total(total.plain, again.both()[1].astype(spec.dtype))
    return engine.from_host(np.stack(total.both()))


def whole(totals: Window, inputs: Inputs) -> Memory:
    (array,) = works.arrays_of([totals], inputs)
    return inputs.engine.from_host(Total(*inputs.engine.download(array, totals.spec)).value())
