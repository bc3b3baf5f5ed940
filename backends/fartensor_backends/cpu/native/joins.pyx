"""`concat` and `stack` of operands of one dtype, as a copy into each part of the result."""

from fartensor_backends.cpu.native cimport strips
from fartensor_backends.cpu.native.crew cimport Crew
from fartensor_backends.cpu.native.recipes cimport Recipe, find_copy
from fartensor_backends.cpu.native.strips cimport Array, Program
from fartensor_protos.geometry cimport RANK, Geometry


def is_join(call):
    return call.op in ("concat", "stack")


cdef bint find_join(Join* join, bound) except -1:
    if bound.params["axis"] is None or any([x.dtype != bound.result for x in bound.inputs]):
        return False
    join.axis, join.stacks = bound.params["axis"], bound.op.name == "stack"
    return len(bound.outputs[0].shape) <= RANK


cdef bint measure(
    Geometry* shape, const Join* join, const Array** inputs, int count
) noexcept nogil:
    """The first operand has the rank for which `join` was found. Gives whether the others suit."""
    cdef const Geometry* first = &inputs[0].geometry
    cdef const Geometry* x
    shape.rank, shape.lengths[join.axis] = first.rank + join.stacks, 0
    for at in range(count):
        x = &inputs[at].geometry
        if x.rank != first.rank:
            return False
        for axis in range(x.rank):
            if join.stacks or axis != join.axis:
                if x.lengths[axis] != first.lengths[axis]:
                    return False
                shape.lengths[place_of(join, axis)] = x.lengths[axis]
        shape.lengths[join.axis] += 1 if join.stacks else x.lengths[join.axis]
    return True


cdef void run(
    const Join* join, const Array** inputs, int count, const Array* out, Program* empty, Crew crew,
    char* scratch,
) noexcept nogil:
    cdef Recipe copy
    cdef Array part = out[0]
    find_copy(&copy, out.dtype)
    for at in range(count):
        part.geometry, part.size = inputs[at].geometry, inputs[at].size
        for axis in range(part.geometry.rank):
            stride = out.geometry.strides[place_of(join, axis)]
            part.geometry.strides[axis] = stride if part.geometry.lengths[axis] > 1 else 0
        if part.size:
            strips.add(empty, &copy, &inputs[at], &part, False)
            strips.run(empty, crew, scratch)
        length = 1 if join.stacks else part.geometry.lengths[join.axis]
        part.data += length * out.geometry.strides[join.axis]


cdef inline int place_of(const Join* join, int axis) noexcept nogil:
    """That of an operand's axis, in the result."""
    return axis + (join.stacks and axis >= join.axis)
