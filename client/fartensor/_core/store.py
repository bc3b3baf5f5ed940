"""`Session.store`: named tensors that outlive the session."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, MutableMapping
from typing import Any, NamedTuple

from fartensor._core import hooks, recorder, rows
from fartensor._core.session import Session
from fartensor._core.tensor import Operand, Storage, Tensor, live, new_tensor, view_words
from fartensor._core.uploads import blank
from fartensor._link.sites import known_as
from fartensor_protos.dtypes import DType, name_of
from fartensor_protos.errors import DamagedError, DeviceError, LimitError, NotFoundError, ShapeError
from fartensor_protos.limits import MAX_PAGE_NAMES, MAX_UPDATE_BYTES
from fartensor_protos.names import existing_name, new_name, spec_in, user_name
from fartensor_protos.spec import Shape
from fartensor_protos.v1 import service_pb2 as pb

_SPARE_HANDLES = 1024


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
        name, tensor = new_name(name), leaving(self._session, value)
        self._session._link.ask(pb.Request(put=named(name, tensor)))

    @known_as("update")
    def update(self, other: Any = (), /, **more: Operand) -> None:
        """Store many names in one round trip: all of them or, even after a crash, none."""
        given = {new_name(name): x for name, x in dict(other, **more).items()}
        tensors = {name: leaving(self._session, x) for name, x in given.items()}
        request = pb.Request(update={"items": [named(*item) for item in tensors.items()]})
        if request.ByteSize() > MAX_UPDATE_BYTES:
            raise LimitError(f"the names take more than {MAX_UPDATE_BYTES} bytes; store fewer")
        self._session._link.ask(request)

    def load(self, prefix: str = "") -> dict[str, Tensor]:
        """The tensors whose names start with `prefix`, by their whole names, as of one moment."""
        link, count = self._session._link, _SPARE_HANDLES
        while count:
            storages = [Storage(link.tape) for _ in range(count)]
            load = {"prefix": _normal(prefix), "handles": [x.handle for x in storages]}
            reply = link.ask(pb.Request(load=load))
            count = reply.remaining
        tensors = {}
        for stored, storage in zip(reply.stored, storages, strict=False):
            storage.copy_of = "store"
            tensors[stored.name] = arrived(self._session, stored, storage)
        return tensors

    def open(self, name: str) -> StoredRows:
        """A stored tensor whose rows can be changed and added to, without writing all of it."""
        return StoredRows(self, self.describe(name).name)

    def __getitem__(self, name: str) -> Tensor:
        session = self._session
        request = pb.Request(get={"name": existing_name(name)})
        # Made first, so that the handle is freed even if the wait is interrupted.
        storage = Storage(session._link.tape)
        request.get.handle, storage.copy_of = storage.handle, "store"
        return arrived(session, session._link.ask(request).stored[0], storage)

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
        return list(map(_described, listed(self._session, prefix, shared=shared)))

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


class StoredRows:
    """From `Store.open`. Each write lasts once it returns, and keeps the stored dtype."""

    __module__ = "fartensor"

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._session = store, store._session
        self.name = name

    @property
    def shape(self) -> Shape:
        """As it is now."""
        return self._store.describe(self.name).shape

    @property
    def dtype(self) -> DType:
        """The stored dtype, to which values are cast."""
        return self._store.describe(self.name).dtype

    def __len__(self) -> int:
        return rows.length_of(self.shape)

    def __getitem__(self, key: Any) -> Tensor:
        return self._store[self.name][key]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._store[self.name])

    @known_as("store")
    def __setitem__(self, key: Any, values: Operand) -> None:
        """Set the rows that an integer, a slice, integers or a mask pick. The values broadcast."""
        stored = self._store.describe(self.name)
        runs = rows.runs_of(key, rows.length_of(stored.shape))
        tensor = leaving(self._session, values, stored)
        self._write(stored, tensor, sum(runs[1::2]), runs=runs)

    @known_as("append")
    def append(self, rows: Operand) -> None:
        """Add one row, or several, at the end."""
        stored = self._store.describe(self.name)
        tensor = leaving(self._session, rows, stored)
        if not stored.shape or stored.shape[1:] not in (tensor.shape, tensor.shape[1:]):
            raise ShapeError(f"shape {tensor.shape} is not that of rows of {stored.shape}")
        count = tensor.shape[0] if tensor.ndim == len(stored.shape) else 1
        self._write(stored, tensor, count, append=True)

    def __repr__(self) -> str:
        return f"<StoredRows {self.name!r} of {self._session.url}>"

    def _write(self, stored: StoredTensor, values: Tensor, count: int, **where: object) -> None:
        shape = (count, *stored.shape[1:])
        if (values.shape, values.dtype) != (shape, stored.dtype):
            cast = (("dtype", name_of(stored.dtype)),)
            with hooks.observer.paused():
                target = blank(shape, stored.dtype, values.device)
                values = recorder.apply("astype", (values,), cast, out=target)
        self._session._link.ask(pb.Request(rows={"values": named(self.name, values), **where}))


def leaving(session: Session, value: Operand, like: StoredTensor | None = None) -> Tensor:
    """A tensor of the session, whose values are about to be kept outside it."""
    if not isinstance(value, Tensor):
        device = session._device(like.device) if like else session._default_device
        value = recorder.from_host(value, like.dtype if like else None, device, "C")
    if value._device.session is not session:
        raise DeviceError(
            f"the tensor belongs to another session (with {value.device.session.url}); "
            "use that session's store, or store t.numpy()"
        )
    hooks.observer.check_readable(live(value))
    return value


def named(name: str, x: Tensor) -> pb.Request.Named:
    return pb.Request.Named(name=name, handle=x._storage.handle, view=view_words(x))


def arrived(session: Session, stored: pb.Stored, storage: Storage) -> Tensor:
    """The tensor that the server has put under a storage's handle."""
    return new_tensor(session._device(stored.device), spec_in(stored), storage, None)


def listed(
    session: Session, prefix: str, *, shared: bool, of_functions: bool = False
) -> list[pb.Stored]:
    found: list[pb.Stored] = []
    page = {"prefix": _normal(prefix), "limit": MAX_PAGE_NAMES, "shared": shared}
    while True:
        page["after"] = found[-1].name if found else ""
        reply = session._link.ask(pb.Request(list=page, of_functions=of_functions))
        found += reply.stored
        if not reply.remaining:
            return found


def _normal(prefix: str) -> str:
    return unicodedata.normalize("NFC", prefix).encode(errors="replace").decode()


def session_of(store: Store) -> Session:
    return store._session


def _described(stored: pb.Stored) -> StoredTensor:
    spec = spec_in(stored)
    return StoredTensor(stored.name, spec.shape, spec.dtype, stored.device, spec.nbytes)
