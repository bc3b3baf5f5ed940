"""How the loop runs each call. The op's rule is asked once, and the host keeps the answer."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fartensor_backends.cpu.native cimport selection
from fartensor_backends.cpu.native.folds cimport find_fold
from fartensor_backends.cpu.native.joins cimport find_join
from fartensor_backends.cpu.native.picks cimport find_pick
from fartensor_backends.cpu.native.recipes cimport find_recipe
from fartensor_backends.cpu.native.strips cimport Array
from fartensor_protos.geometry cimport read_shape, size_of
from fartensor_protos.words cimport BOOL

from fartensor_backends.cpu.native.folds import is_fold
from fartensor_backends.cpu.native.joins import is_join
from fartensor_backends.cpu.native.picks import is_pick
from fartensor_protos.command_codec import DTYPE_NUMBERS, dtype_numbered
from fartensor_protos.commands import is_counted
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.spec import Spec

cdef enum:
    KEPT_PLANS = 1024


cdef int find_plan(Plan* plan, call, host) except -1:
    if (kept := host.plans.get(call)) is not None:
        memcpy(plan, <char*><bytes>kept, sizeof(Plan))
        return 0
    plan.learned, plan.writes = 0, call.writes
    plan.count = call.tensors + len(call.scalars)
    plan.is_copy = call.op == "copy" and plan.count == 1 and not plan.writes
    plan.is_elementwise = call.op in OPS and OPS[call.op].kind is Kind.ELEMENTWISE
    plan.has_axes = plan.count > 0 and (is_fold(call) or is_join(call) or is_pick(call))
    plan.is_possible = call.device == host.device_name and call.results + plan.writes == 1
    most = OPERANDS if is_join(call) and not call.scalars else MIXED_OPERANDS
    plan.is_possible &= plan.count <= most and (plan.count > 0 or call.op == "zeros")
    if plan.is_possible:
        for at in range(plan.count):
            plan.scalars[at] = -1
        for position, dtype in call.scalars:
            if not 0 <= position < plan.count:
                raise ValueError("`decode_call` lets no such position through")
            plan.scalars[<int>position] = DTYPE_NUMBERS[dtype]
    return 0


cdef const Way* learn_way(
    Plan* plan, uint64_t key, call, const Array** inputs, const Array* target, host
) except NULL:
    cdef Way* way = &plan.ways[plan.learned % WAYS]
    plan.learned += 1
    way.key, way.method = key, KERNEL
    selector = selector_for(call, inputs[0].dtype if plan.count else -1)
    cdef bint keeps_rank = plan.has_axes or selector is not None
    specs = [least_spec(inputs[at], keeps_rank) for at in range(plan.count) if plan.scalars[at] < 0]
    if target:
        specs.append(least_spec(target, keeps_rank))
    bound = host.bound(call, specs)
    if selector == selection.FIND or (selector is not None and bound is not None):
        way.method, way.selector = SELECTION, selector
    elif bound is not None:
        way.method = method_for(way, call, bound, host)
    if len(host.plans) >= KEPT_PLANS:
        host.plans.clear()
    host.plans[call] = (<const char*>plan)[: sizeof(Plan)]
    return way


cdef Method method_for(Way* way, call, bound, host) except? KERNEL:
    if call.op == "zeros":
        lengths, dtype, _ = bound.outputs[0]
        way.recipe.result = DTYPE_NUMBERS[dtype]
        is_small = read_shape(&way.shape, lengths) and size_of(&way.shape) < host.large
        return ZEROS if is_small else KERNEL
    if call.op == "full":
        is_plain = not call.writes and read_shape(&way.shape, bound.outputs[0].shape)
        return FULL if is_plain and find_recipe(&way.recipe, bound) else KERNEL
    if is_fold(call):
        return FOLD if find_fold(&way.fold, bound) else KERNEL
    if is_pick(call):
        return PICK if find_pick(&way.pick, bound) else KERNEL
    if is_join(call):
        return JOIN if find_join(&way.join, bound) else KERNEL
    if find_recipe(&way.recipe, bound):
        return PRODUCT if call.op == "matmul" else ELEMENTWISE
    return KERNEL


cdef object selector_for(call, int dtype):
    if is_counted(call):
        return selection.FIND
    counts = call.op == "count_nonzero" or (call.op == "sum" and dtype == BOOL)
    if counts and call.params in ((), (("keepdims", False),)):
        return selection.COUNT
    if call.op == "take" and call.params in ((), (("axis", 0),)):
        return selection.TAKE
    if call.op == "put" and call.params == (("axis", 0), ("combine", None)):
        return selection.PUT
    return None


cdef object least_spec(const Array* x, bint keeps_rank):
    """With which to ask a rule about dtypes and params alone."""
    return Spec((1,) * (x.geometry.rank if keeps_rank else 1), dtype_numbered(x.dtype))
