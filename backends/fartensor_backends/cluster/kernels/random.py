"""Random draws. A small one is the worker's own kernel; a large one is drawn in blocks.

The blocks depend on the shape alone, so the numbers depend on neither the workers nor the chunks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

from fartensor_backends.cluster import grids, stream, tiles
from fartensor_backends.cluster.arrays import ClusterArray, Operand, reader
from fartensor_backends.cluster.grids import Box
from fartensor_backends.cluster.kernels.table import resized, serves
from fartensor_backends.cluster.strided import Strided
from fartensor_backends.cluster.tiles import Tile
from fartensor_backends.cluster.worker import drawing, pickling
from fartensor_backends.cluster.worker.works import Window
from fartensor_protos.limits import CLUSTER_DRAW_ELEMENTS
from fartensor_protos.ops import OPS, Bound
from fartensor_protos.ops.random import DISTRIBUTIONS, GENERATOR, RELATIONS
from fartensor_protos.spec import Spec

_INDEPENDENT = frozenset({*DISTRIBUTIONS, "random.integers"})
_KEY_WORDS = 4


@serves("random.check")
def _check(bound: Bound, x: Operand, state: ClusterArray) -> None:
    read, target = reader(), state.read()
    boxes = grids.boxes(x.grid()) if isinstance(x, ClusterArray) else [()]
    checked = []
    for part in [read(x, box) for box in boxes]:
        checked += tiles.launch(resized(bound, (part.shape,), (state.shape,)), [target, part])
    stream.current().compute([tile.base for tile in checked])


@serves(*[name for name in OPS if name.startswith("random.") and name != "random.check"])
def _draw(bound: Bound, *arrays: ClusterArray) -> None:
    *parameters, state, out = arrays
    if bound.op.name in _INDEPENDENT and out.spec.size > CLUSTER_DRAW_ELEMENTS:
        advanced, results = _in_blocks(bound, parameters, state, out)
    else:
        largest = max([x.nbytes for x in bound.inputs + bound.outputs])
        out.chunking.check_task("the whole draw", largest)
        given = [x.read() if isinstance(x, ClusterArray) else x for x in parameters]
        advanced, tile = tiles.launch(bound, [state.read(), *given])
        results = [(grids.whole_box(out.shape), tile)]
    if not _known_to_succeed(bound, parameters):
        stream.current().compute([advanced.base, *[tile.base for _, tile in results]])
    out.write(results)
    state.write([(grids.whole_box(state.shape), advanced)])


def _known_to_succeed(bound: Bound, parameters: Sequence[Operand]) -> bool:
    """Parameters that are all scalars are checked here, so that the draw need not wait."""
    scalars = [x for x in parameters if not isinstance(x, ClusterArray)]
    if len(scalars) < len(parameters):
        return False
    values = [x.astype(dtype) for x, dtype in zip(scalars, bound.loop, strict=True)]
    for value, domain in zip(values, bound.params["domains"], strict=False):
        domain.check(value.item())
    if relation := RELATIONS.get(bound.op.name):
        relation.check(*values)
    return True


def _in_blocks(
    bound: Bound, parameters: Sequence[Operand], state: ClusterArray, out: ClusterArray
) -> tuple[Tile, list[tuple[Box, Tile]]]:
    """The state gives one key, from which each block's generator is seeded."""
    ends = tiles.integer(0), tiles.integer((1 << 32) - 1)
    advanced, key = tiles.apply_all("random.integers", state.read(), *ends, size=_KEY_WORDS)
    bound, read = _on_a_generator(bound), reader()
    most = max(out.chunking.most(out.spec.size), CLUSTER_DRAW_ELEMENTS)
    fine = grids.split(out.shape, CLUSTER_DRAW_ELEMENTS)
    results = []
    for box in grids.boxes(grids.split(out.shape, most)):
        given = [read(x, box) for x in parameters]
        chunk = Strided.over(None, Spec(grids.shape_of(box), out.dtype))
        blocks = []
        # Both grids come of halving, so the finer has every cut of the other.
        for inner in grids.boxes(map(_cuts_within, fine, box)):
            own = [x.under(inner) if isinstance(x, Tile) else x for x in given]
            place = chunk[inner]
            part = resized(bound, tuple([x.shape for x in own]), (GENERATOR.shape, place.shape))
            position = tuple([a.start + b.start for a, b in zip(box, inner, strict=True)])
            window = Window(place.spec, place.layout)
            blocks.append(
                drawing.Block(position, pickling.code_of(part), tiles.windows(own), window)
            )
        work = partial(drawing.draw, chunk.spec.nbytes, key.window, blocks)
        results.append((box, tiles.computed(work, [*given, key], [chunk.spec])[0]))
    return advanced, results


def _cuts_within(cuts: grids.Cuts, span: range) -> grids.Cuts:
    return tuple([cut - span.start for cut in cuts if span.start <= cut <= span.stop])


@lru_cache(maxsize=256)
def _on_a_generator(bound: Bound) -> Bound:
    return replace(bound, outputs=(GENERATOR, bound.outputs[1]))
