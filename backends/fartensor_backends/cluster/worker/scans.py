"""A running sum of real floats, whose parts are scanned side by side and then joined."""

import numpy as np

from fartensor_backends.cluster.worker import works
from fartensor_backends.cluster.worker.recipes import Inputs
from fartensor_backends.cluster.worker.works import Window


def join(add: bytes, axis: int, windows: tuple[Window, ...], inputs: Inputs) -> works.Results:
    """A part's running sums, going on from the total before it.

    The windows are that total; the part's own running sums, or the last of them; some of
    those, with the least and the greatest; and the part's terms. `add` is the code that adds the
    first two. If a sum might overflow on the way, the terms are added again, in NumPy's order.
    """
    engine, arrays = inputs.engine, works.arrays_of(windows, inputs)
    before, extremes = (engine.download(arrays[at], windows[at].spec) for at in (0, 2))
    finite = np.isfinite(np.where(np.isinf(before), extremes, before + extremes))
    if (finite | np.isnan(before)).all():
        return works.launch(add, windows[:2], inputs)
    terms = engine.download(arrays[3], windows[3].spec)
    sums = np.concatenate([before, terms], axis).cumsum(axis)
    return engine.from_host(np.split(sums, [-windows[1].spec.shape[axis]], axis)[1])
