"""A traced function that the server keeps, and what has to hold for it to be replayed."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from fartensor import _dispatch
from fartensor._autograd.trees import leaves_of, map_leaves
from fartensor._device import Device
from fartensor._sites import current_site
from fartensor._surroundings import Surroundings
from fartensor._tensor import Storage, Tensor, twin
from fartensor._tracing import Trace
from fartensor_protos import codec
from fartensor_protos.commands import Apply, Command, Define, Replay
from fartensor_protos.errors import LimitError
from fartensor_protos.limits import KIB, MAX_BATCH_CALLS, MAX_ROUTINE_BYTES
from fartensor_protos.spec import Spec


class _Result:
    """Stands for a tensor among the function's results."""

    __slots__ = ("device", "scalar", "spec")

    def __init__(self, x: Tensor) -> None:
        self.device: Device = x._device
        self.spec: Spec = x._spec
        self.scalar = x._scalar


class _Captured(NamedTuple):
    tensor: weakref.ref[Tensor]
    handle: int
    requires_grad: bool


class Routine:
    """Its inputs are the function's tensor arguments, and then what it captured."""

    def __init__(self, trace: Trace, results: Any, surroundings: Surroundings) -> None:
        """The results are whole, new storages."""
        assert trace.session is not None
        arguments, self._surroundings = trace.arguments, surroundings
        self._handle, self._outbox = 0, trace.session._outbox
        inputs = [*arguments, *[(handle, x._storage) for handle, x in trace.captured.items()]]
        self._written = [at for at, (_, storage) in enumerate(inputs) if storage in trace.written]
        self._results = map_leaves(lambda x: _Result(x) if type(x) is Tensor else x, results)
        self._fixed = list(trace.captured)

        # What nothing else holds is a constant. The rest is watched, so that none is kept alive.
        twins = [twin(x) for x in trace.captured.values()]
        watched = [
            _Captured(weakref.ref(x), x._handle, x.requires_grad) for x in trace.captured.values()
        ]
        trace.captured.clear()
        self._constants = [
            x for x, seen in zip(twins, watched, strict=True) if seen.tensor() is None
        ]
        self._watched = [seen for seen in watched if seen.tensor() is not None]
        self._bumped = [inputs[at][1] for at in self._written if at >= len(arguments)]
        self._written_arguments = [at for at in self._written if at < len(arguments)]

        outputs = [x._handle for x in leaves_of(results) if type(x) is Tensor]
        numbers = {handle: at for at, (handle, _) in enumerate(inputs)}
        body = codec.encode_batch(0, _renumbered(trace.ops, numbers, outputs), None)
        if len(body) > MAX_ROUTINE_BYTES or len({op[0] for op in trace.ops}) > MAX_BATCH_CALLS:
            raise LimitError(
                f"jit: {trace.name} has more than {MAX_BATCH_CALLS} different calls, or takes more "
                f"than {MAX_ROUTINE_BYTES} bytes; put jit on a loop's body"
            )
        self._cost = 1 + len(trace.ops) // 16
        self._handle = next(trace.session._handles)
        define = Define(self._handle, len(inputs), [numbers[x] for x in outputs], body)
        self._outbox.put(define, 1 + len(body) // KIB)

    def __del__(self) -> None:
        if self._handle:
            self._outbox.free(self._handle)

    def changed(self) -> str | None:
        """What, of all that the function used besides its arguments, is not as it was."""
        for reference, handle, requires_grad in self._watched:
            x = reference()
            if x is None or x._handle != handle:
                return "a tensor that it uses"
            if (x._history is not None and x._history.place is not None) != requires_grad:
                return "whether a tensor requires grad"
        return self._surroundings.changed()

    def replay(self, arguments: Sequence[Tensor]) -> Any:
        handles = [x._handle for x in arguments] + self._fixed
        if 0 in handles:
            raise _dispatch.freed("jit")
        inputs = len(handles)

        def make(result: Any) -> Any:
            if type(result) is not _Result:
                return result
            tensor = _dispatch._new_tensor(result.device, result.spec, Storage(), None)
            tensor._scalar = result.scalar
            handles.append(tensor._handle)
            return tensor

        template = self._results
        results = make(template) if type(template) is _Result else map_leaves(make, template)
        for storage in self._bumped:
            storage.version += 1
        for at in self._written_arguments:
            arguments[at]._storage.version += 1
        replay = Replay(self._handle, current_site(), inputs, handles, self._written)
        self._outbox.put(replay, self._cost)
        return results


def _renumbered(ops: Sequence[Apply], numbers: dict[int, int], kept: list[int]) -> list[Command]:
    """The ops with handles that count up from the inputs', each freed after its last use."""
    last_use = {handle: at for at, (_, _, handles, _) in enumerate(ops) for handle in handles}
    for handle in (*numbers, *kept):
        last_use.pop(handle, None)
    commands: list[Command] = []
    for at, (call, site, handles, scalars) in enumerate(ops):
        local = [numbers.setdefault(handle, len(numbers)) for handle in handles]
        commands.append((call, site, local, scalars))
        commands += [numbers[x] for x in dict.fromkeys(handles) if last_use.get(x) == at]
    return commands
