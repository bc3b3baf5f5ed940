"""What a notebook shows for a tensor, a list, a session and a store."""

from itertools import groupby, islice
from xml.etree.ElementTree import Element

import numpy as np

from fartensor._core.connections import resolve_device
from fartensor._core.session import Session, link_of
from fartensor._core.store import Store, session_of
from fartensor._core.tensor import Tensor
from fartensor._display import charts
from fartensor._display.markup import card, code, counted, element, listed, muted, number, table
from fartensor._display.summary import Summary, summarise
from fartensor._display.text import corners_of, excuse, shape_of
from fartensor._link import traffic
from fartensor._lists.tensor_list import TensorList, is_open, slots_of
from fartensor_protos.dtypes import dtype_named, kind
from fartensor_protos.errors import Error
from fartensor_protos.sizes import format_size
from fartensor_protos.spec import Spec
from fartensor_protos.v1 import service_pb2 as pb

MAX_ROWS = 30
LINE_WIDTH = 104
"""Enough for the corners of a row of doubles, which NumPy's usual 75 would wrap."""
SUMMARISED_FROM = 16
"""Fewer elements than this are taken in at a glance."""


def of_tensor(x: Tensor) -> str:
    with traffic.as_one("display", link_of(x.device)):
        return _of_tensor(x)


def _of_tensor(x: Tensor) -> str:
    facts = [shape := shape_of(x), x.dtype, x.device]
    facts += [format_size(x.nbytes)] if isinstance(shape, tuple) else []
    facts += ["requires grad"] if x.requires_grad else []
    try:
        values = code(
            corners_of(x).text(", ", width=max(np.get_printoptions()["linewidth"], LINE_WIDTH))
        )
    except Error as error:
        return card("Tensor", facts, _instead(error))
    if x.size < SUMMARISED_FROM:
        return card("Tensor", facts, values)
    try:
        summary = summarise(x)
    except Error as error:
        return card("Tensor", facts, values, muted(f"No statistics: {type(error).__name__}."))
    return card("Tensor", facts, values, _panels(x, summary), *_caveats(x, summary))


def of_list(items: TensorList) -> str:
    """It asks the server nothing."""
    if not is_open(items):
        return card("TensorList", ["closed"])
    slots = slots_of(items)
    size, specs = slots.size, {at: held.spec for at, held in slots.elements.copy().items()}
    unset, nbytes = size - len(specs), sum(spec.nbytes for spec in specs.values())
    facts = [
        counted(size, "slot") + (f", {unset:,} unset" if unset else ""),
        None if slots.max_size is None else f"at most {slots.max_size:,}",
        None if slots.element_shape is None else f"each {slots.element_shape}",
        slots.dtype,
        slots.device,
        format_size(nbytes),
    ]
    rows, start = [], 0
    for spec, run in islice(groupby(map(specs.get, range(size))), MAX_ROWS):
        end = start + len(list(run))
        span = f"{start}" if end - start == 1 else f"{start} to {end - 1}"
        rows.append((span, spec.shape, format_size(spec.nbytes)) if spec else (span, "unset", ""))
        start = end
    listing = listed(("Slots", "Shape", ">Size of each"), rows, size - start)
    return card("TensorList", [fact for fact in facts if fact is not None], *listing)


def of_session(session: Session) -> str:
    """It asks the server nothing, since the answer would wait for all queued work."""
    if error := link_of(session).error:
        return card("Session", [session.url], _instead(error))
    rows = [
        (
            f"{device} (default)" if device is resolve_device(None, session) else device,
            device.description,
            format_size(device.memory_limit),
        )
        for device in session.devices()
    ]
    facts = [session.url, f"user {session.user}", f"{session.promotion} promotion"]
    return card("Session", facts, table(("Device", "Description", ">Memory limit"), rows))


def of_store(store: Store) -> str:
    """One round trip, however many names there are. No tensor is loaded."""
    session = session_of(store)
    try:
        page = link_of(session).ask(pb.Request(list={"limit": MAX_ROWS}))
    except Error as error:
        return card("Store", [session.url], _instead(error))
    rows = []
    for stored in page.stored:
        spec = Spec(tuple(stored.shape), dtype_named(stored.dtype))
        rows.append((stored.name, spec.shape, spec.dtype, stored.device, format_size(spec.nbytes)))
    total = len(rows) + page.remaining
    listing = listed(("Name", "Shape", "Dtype", "Device", ">Size"), rows, page.remaining)
    return card("Store", [session.url, counted(total, "tensor")], *listing)


def _panels(x: Tensor, summary: Summary) -> Element:
    rows: list[tuple[str, float | None]] = []
    drawn = []
    if spread := summary.distribution:
        if kind(x.dtype) == "b":
            true = round(spread.mean * summary.examined)
            rows += [("true", true), ("false", summary.examined - true)]
        else:
            rows += [("min", spread.least), ("max", spread.most)]
            rows += [("mean", spread.mean), ("std", spread.std)]
            if spread.histogram:
                drawn.append(charts.histogram(spread.histogram, spread.least, spread.most))
    rows += [("NaN", summary.nans or None), ("infinite", summary.infinities or None)]
    if summary.cells is not None:
        *_, height, width = [1, *[n for n in x.shape if n > 1]]
        drawn.append(charts.heat_map(summary.cells, width / height))
    figures = table(("", ">"), [(name, number(value)) for name, value in rows if value is not None])
    style = "display:flex;flex-wrap:wrap;align-items:flex-start;gap:8px 24px"
    return element("div", figures, *drawn, style=style)


def _caveats(x: Tensor, summary: Summary) -> list[Element]:
    notes = []
    if kind(x.dtype) == "c":
        notes.append("Of the magnitudes.")
    if summary.examined < x.size:
        notes.append(
            f"From an evenly spaced sample of {summary.examined:,} of {x.size:,} elements."
        )
    return [muted(" ".join(notes))] if notes else []


def _instead(error: Error) -> Element:
    return code(excuse(error), wrap=True)
