"""`Session.functions`: recorded ops that last on the server, for any session or curl to call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fartensor._core import hooks, recorder
from fartensor._core.connections import resolve_device
from fartensor._core.session import Session, link_of
from fartensor._core.store import arrived, leaving, listed, named
from fartensor._core.tensor import Operand, Storage, Tensor
from fartensor._core.uploads import check_meaning
from fartensor._link.sites import known_as
from fartensor._saved import structures
from fartensor._saved.recording import finish, recording
from fartensor_formats.conversion import convert, element_at
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError, about, quote
from fartensor_protos.names import existing_name, new_name, spec_in, user_name
from fartensor_protos.spec import Shape
from fartensor_protos.v1 import service_pb2 as pb


class Function:
    """A saved function. A call waits for it to finish, and gives tensors."""

    __module__ = "fartensor"

    def __init__(self, session: Session, name: str, signature: pb.Signature) -> None:
        self._session, self._signature = session, signature
        self.name = name

    @property
    def inputs(self) -> dict[str, tuple[Shape, dtypes.DType]]:
        """The shape and dtype of each argument, by name."""
        return {x.name: (tuple(x.shape), spec_in(x).dtype) for x in self._signature.inputs}

    def __call__(self, /, *args: Operand, **kwargs: Operand) -> Any:
        session, inputs = self._session, self._signature.inputs
        with about(self.name):
            given = bound([x.name for x in inputs], args, kwargs)
            arguments = list(map(self._argument, given, inputs))
            storages = [Storage(link_of(session).tape) for _ in self._signature.outputs]
            call = {
                "name": self.name,
                "arguments": [named("", x) for x in arguments],
                "results": [x.handle for x in storages],
            }
            now = link_of(session).ask(pb.Request(call=call)).signature
            if kwargs and [x.name for x in now.inputs] != [x.name for x in inputs]:
                raise ArgumentError("it has been redefined; look it up again")
        results = [arrived(session, *x) for x in zip(now.outputs, storages, strict=True)]
        return structures.rebuilt(now.structure, results)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{x.name}: {x.dtype}{list(x.shape)}" for x in self._signature.inputs)
        return f"<Function {self.name}({inputs})>"

    def _argument(self, value: Operand, wanted: pb.Stored) -> Tensor:
        if isinstance(value, Tensor):
            if hooks.observer.follows(value):
                raise ArgumentError("a saved function has no gradient; pass a detach()ed tensor")
            return leaving(self._session, value)
        check_meaning(value)
        with about(quote(wanted.name)):
            array, dtype = np.asarray(value), spec_in(wanted).dtype
            dtypes.as_dtype(array.dtype)
            array = convert(array, dtype, lambda at: element_at(at, np.shape(value)))
        return recorder.from_host(array, dtype, resolve_device(wanted.device, self._session), "C")


class Functions(Mapping[str, Function]):
    """The user's saved functions. They have names of their own, apart from the tensors'."""

    __module__ = "fartensor"

    def __init__(self, session: Session) -> None:
        self._session, self._link = session, link_of(session)

    def define(self, name: str, f: Callable[..., Any], *examples: Operand) -> Function:
        """Save the ops that `f` runs on arguments like `examples`, with the tensors that it uses.

        `f` is called once. It returns a tensor, or tuples, lists and dicts of them, and may not
        read a value. Numbers and tensors from outside it are saved as they are now.
        """
        name, names = new_name(name), _parameters(f, len(examples))
        with recording(self._session, dict(zip(names, examples, strict=True))) as inputs:
            outputs, structure = structures.flattened(f(*inputs), "result")
            reply = finish(self._session, "define", outputs, name=name, structure=structure)
        return Function(self._session, name, reply.signature)

    @known_as("functions")
    def __getitem__(self, name: str) -> Function:
        name = existing_name(name)
        return Function(self._session, name, self._link.ask(pb.Request(signature=name)).signature)

    @known_as("functions")
    def __delitem__(self, name: str) -> None:
        self._ask(delete=existing_name(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.list())

    def __len__(self) -> int:
        return self._ask(list={"limit": 0}).remaining

    def share(self, name: str, user: str) -> None:
        """Let another user call it, as `"you:name"`, until `unshare` or its deletion."""
        self._ask(share={"name": existing_name(name), "user": user_name(user)})

    def unshare(self, name: str, user: str) -> None:
        """Take back a `share`."""
        self._ask(unshare={"name": existing_name(name), "user": user_name(user)})

    def readers(self, name: str) -> tuple[str, ...]:
        """The users with whom a function is shared."""
        return tuple(self._ask(readers=existing_name(name)).readers)

    def list(self, prefix: str = "", *, shared: bool = False) -> list[str]:
        """The names that start with `prefix`. With `shared`, those of others' functions."""
        return [x.name for x in listed(self._session, prefix, shared=shared, of_functions=True)]

    def __repr__(self) -> str:
        return f"<Functions of {self._session.url}>"

    def _ask(self, **request: Any) -> pb.Reply:
        return self._link.ask(pb.Request(of_functions=True, **request))


def bound(names: list[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The arguments of a call, in the order of their names."""
    if len(args) > len(names) or sorted(kwargs) != sorted(names[len(args) :]):
        given = f"{len(args)} by position" + (f", and {quote(list(kwargs))}" if kwargs else "")
        raise ArgumentError(f"it takes the arguments {quote(names)}, and was given {given}")
    return [*args, *[kwargs[name] for name in names[len(args) :]]]


def _parameters(f: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(ValueError):  # A builtin may have no signature.
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
        names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return names[:count] if len(names) >= count else [f"x{at}" for at in range(count)]
