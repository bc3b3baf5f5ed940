"""`Session.store`: named tensors that outlive the session."""

import unicodedata
from collections.abc import Iterator, MutableMapping
from typing import NamedTuple

from fartensor._core import hooks, recorder
from fartensor._core.session import Session
from fartensor._core.tensor import Operand, Storage, Tensor, live, new_tensor, view_words
from fartensor._link.sites import known_as
from fartensor_protos.dtypes import DType, dtype_named
from fartensor_protos.errors import DamagedError, DeviceError, NotFoundError
from fartensor_protos.limits import MAX_PAGE_NAMES
from fartensor_protos.names import existing_name, new_name, user_name
from fartensor_protos.spec import Shape, Spec
from fartensor_protos.v1 import service_pb2 as pb


class StoredTensor(NamedTuple):
    """What the store knows of a tensor without loading it."""

    name: str
    shape: Shape
    dtype: DType
    device: str
    nbytes: int


class Store(MutableMapping[str, Tensor]):
    """The user's named tensors on a server. Every call waits for the server's answer.

    Its tensors are values: no later write to one that was put in, or taken out, changes the store.
    """

    __module__ = "fartensor"

    def __init__(self, session: Session) -> None:
        self._session = session

    @known_as("store")
    def __setitem__(self, name: str, value: Operand) -> None:
        """Store a snapshot, and return once it is safe: on disk, if the server has a directory."""
        name, session = new_name(name), self._session
        device = session._default_device
        tensor = (
            value if isinstance(value, Tensor) else recorder.from_host(value, None, device, "C")
        )
        if tensor._device.session is not session:
            raise DeviceError(
                f"the tensor belongs to another session (with {tensor.device.session.url}); "
                "use that session's store, or store t.numpy()"
            )
        hooks.observer.check_readable(live(tensor))
        put = {"name": name, "handle": tensor._storage.handle, "view": view_words(tensor)}
        session._link.ask(pb.Request(put=put))

    def __getitem__(self, name: str) -> Tensor:
        session = self._session
        request = pb.Request(get={"name": existing_name(name)})
        # Made first, so that the handle is freed even if the wait is interrupted.
        storage = Storage(session._link.tape)
        request.get.handle, storage.copy_of = storage.handle, "store"
        stored = _described(session._link.ask(request).stored[0])
        spec = Spec(stored.shape, stored.dtype)
        return new_tensor(session._device(stored.device), spec, storage, None)

    def __delitem__(self, name: str) -> None:
        self._session._link.ask(pb.Request(delete=existing_name(name)))

    def __contains__(self, name: object) -> bool:
        try:
            self._session._link.ask(pb.Request(describe=existing_name(name)))
        except NotFoundError:
            return False
        except DamagedError:
            pass
        return True

    def __iter__(self) -> Iterator[str]:
        return (stored.name for stored in self.list())

    def __len__(self) -> int:
        return self._session._link.ask(pb.Request(list={"limit": 0})).remaining

    def describe(self, name: str) -> StoredTensor:
        """The shape, dtype and device of a stored tensor."""
        return _described(
            self._session._link.ask(pb.Request(describe=existing_name(name))).stored[0]
        )

    def share(self, name: str, user: str) -> None:
        """Let another user read the name, as `"you:name"`, until `unshare` or its deletion."""
        self._session._link.ask(
            pb.Request(share={"name": existing_name(name), "user": user_name(user)})
        )

    def unshare(self, name: str, user: str) -> None:
        """Take back a `share`. The other user keeps any copy that they have got."""
        grant = {"name": existing_name(name), "user": user_name(user)}
        self._session._link.ask(pb.Request(unshare=grant))

    def readers(self, name: str) -> tuple[str, ...]:
        """The users with whom a name is shared."""
        return tuple(self._session._link.ask(pb.Request(readers=existing_name(name))).readers)

    def list(self, prefix: str = "", *, shared: bool = False) -> list[StoredTensor]:
        """Describe the tensors whose names start with `prefix`, in order of name.

        With `shared`, they are those that others have shared with this user.
        """
        found: list[StoredTensor] = []
        prefix = unicodedata.normalize("NFC", prefix).encode(errors="replace").decode()
        while True:
            after = found[-1].name if found else ""
            page = {"after": after, "prefix": prefix, "limit": MAX_PAGE_NAMES, "shared": shared}
            reply = self._session._link.ask(pb.Request(list=page))
            found += map(_described, reply.stored)
            if not reply.remaining:
                return found

    def clear(self) -> None:
        """Delete every name. None is loaded."""
        for name in self:
            del self[name]

    def __eq__(self, other: object) -> bool:
        return self is other  # A mapping's own would load and compare every tensor.

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"<Store of {self._session.url}>"


def session_of(store: Store) -> Session:
    return store._session


def _described(stored: pb.Stored) -> StoredTensor:
    spec = Spec(tuple(stored.shape), dtype_named(stored.dtype))
    return StoredTensor(stored.name, spec.shape, spec.dtype, stored.device, spec.nbytes)
