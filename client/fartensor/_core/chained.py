"""Refuses a write that would be lost, as in `store["w"][3] = 1`.

What comes out of the store or a `TensorList` is a copy. As in pandas, the count of references
tells that nobody holds it, or any view of it.
"""

import dis
import sys
from types import FrameType, SimpleNamespace
from typing import Any

from fartensor_protos.errors import ArgumentError


def check_held(x: Any, value: object = None, *, returns_it: bool = False) -> None:
    """For a method or a function that was given `x`, and is about to write `value` to it."""
    if not x._storage.copy_of:
        return
    references, sharers = sys.getrefcount(x), sys.getrefcount(x._storage)
    if type(x) is _Probe:
        _unheld[x.use] = references, sharers
        return
    # `x[key] += 1` ends by assigning a view of `x`, which holds nothing either.
    own_view = value is not x and getattr(value, "_storage", None) is x._storage
    caller = sys._getframe(2)
    assigns = dis.opname[caller.f_code.co_code[caller.f_lasti]].startswith("STORE_")
    most_references, most_sharers = _unheld["assignment" if assigns else "call"]
    if references > most_references or sharers > most_sharers + own_view:
        return
    # From Python 3.14, an operand may only borrow the reference of a local variable.
    if any(local is x or (own_view and local is value) for local in caller.f_locals.values()):
        return
    if not returns_it or _drops_result(caller):
        raise _refusal(x)


def check_base_held(wrapper: Any) -> None:
    """For an object that is about to write to its `base`, to which it has one reference."""
    if not wrapper.base._storage.copy_of:
        return
    probe = SimpleNamespace(base=_Probe())
    counts = [(sys.getrefcount(x.base), sys.getrefcount(x.base._storage)) for x in (wrapper, probe)]
    if counts[0] == counts[1]:
        raise _refusal(wrapper.base)


def _refusal(x: Any) -> ArgumentError:
    source = x._storage.copy_of
    return ArgumentError(
        f"this would change only a copy that nothing holds, and not the {source}; "
        f"take `t = {source}[key]`, change `t`, and put it back with `{source}[key] = t`"
    )


def _drops_result(frame: FrameType) -> bool:
    following = (x for x in dis.get_instructions(frame.f_code) if x.offset > frame.f_lasti)
    return next(following).opname == "POP_TOP"


class _Probe:
    """Finds the counts for an object that nothing holds, which depend on the interpreter."""

    def __init__(self) -> None:
        self._storage = SimpleNamespace(copy_of="probe")

    def __setitem__(self, key: object, value: object) -> None:
        self.use = "assignment"
        check_held(self)

    def call(self) -> None:
        self.use = "call"
        check_held(self)


_unheld: dict[str, tuple[int, int]] = {}
_Probe()[0] = None
_Probe().call()
