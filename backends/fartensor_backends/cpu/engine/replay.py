"""Replays a fixed list of launches on fixed arrays, with as little Python as will do."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from fartensor_backends._fused import Launch, Program
from fartensor_backends.cpu.engine.fused import Engine, Plan

_Call: TypeAlias = tuple[Callable[..., object], Sequence[Any]]

# Its author has said that it is hot, so it need not wait until it has taken much time.
_COMPILE_AFTER = 16
# A call to compiled code costs as much as two to NumPy.
_MIN_COMPILED_OPS = 3


class Replay:
    """Each small fused program starts as its ops' calls, and becomes one once it is compiled."""

    def __init__(self, launches: Sequence[Launch], engine: Engine) -> None:
        self._launches = list(launches)  # Compiled code has the addresses of their arrays.
        self._parts: list[list[_Call]] = []
        self._plans: dict[int, Plan] = {}
        self._waiting: set[int] = set()
        self._runs = 0
        for at, (what, run, arrays) in enumerate(launches):
            plan = engine.plan_for(what, arrays) if isinstance(what, Program) else None
            if plan is None or not plan.is_brief:
                self._parts.append([(run, arrays)])
                continue
            self._parts.append(plan.blocked.calls(arrays))
            if plan.compiled and len(self._parts[-1]) >= _MIN_COMPILED_OPS:
                self._plans[at] = plan
                self._waiting.add(at)
        self._calls = [call for part in self._parts for call in part]

    def __call__(self) -> None:
        for function, arrays in self._calls:
            function(*arrays)
        if self._waiting:
            self._runs += 1
            if not self._runs % _COMPILE_AFTER:
                self._take_up_code()

    def _take_up_code(self) -> None:
        for at in list(self._waiting):
            plan = self._plans[at]
            assert plan.compiled is not None
            plan.compiled.heat(float("inf"))
            if plan.compiled.ready:
                self._parts[at] = [plan.compiled.whole(self._launches[at].arrays, plan.tiling)]
                self._calls = [call for part in self._parts for call in part]
                self._waiting.remove(at)
