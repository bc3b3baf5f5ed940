"""`Tensor`: the proxy for an array on a server."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias, TypeVar, Union, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from fartensor import _axis_order, _chained, _dlpack
from fartensor._axis_order import Order
from fartensor._device import Device
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.spec import Layout, Shape, Spec

if TYPE_CHECKING:
    from fartensor._autograd.graph import Place
    from fartensor._outbox import Outbox

Operand: TypeAlias = Union["Tensor", ArrayLike]
Axis: TypeAlias = int | Sequence[int] | None
ShapeLike: TypeAlias = int | Sequence[int]

_Operator: TypeAlias = Callable[["Tensor", Operand], "Tensor"]
_Function = TypeVar("_Function")


class Storage:
    """The identity of a tensor's elements, which its views share."""

    version = 0
    """How many writes have been queued for it."""
    nonzero: tuple[object, int] = (None, 0)
    """The version and view whose nonzero elements were last counted, and their number."""
    unlike_numpy = False
    """Whether NumPy might have laid it out in another order."""
    copy_of = ""
    """If it was read out of the store or a list, what to call that."""


class History:
    """Where a storage's contents came from, as a tensor and its views see it.

    It is apart from the `Storage` because a detached tensor shares that alone, and so does a value
    that the tape has saved, which would otherwise lead back to the tape.
    """

    __slots__ = ("place", "spec")

    def __init__(self, spec: Spec, place: Place | None = None) -> None:
        self.spec = spec
        """That of the whole storage."""
        self.place = place


class SharedHandle:
    """Frees a handle when the last of its holders has let go of it."""

    __slots__ = ("handle", "outbox")

    def __init__(self, outbox: Outbox, handle: int = 0) -> None:
        self.outbox, self.handle = outbox, handle

    def __del__(self) -> None:
        if self.handle:
            self.outbox.free(self.handle)


class _Later:
    """Stands for a function until it is first used, since its module needs `Tensor` to load."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        setattr(owner, self._name, self._find())
        return self._find().__get__(instance, owner)


def _method(find: Callable[[], _Function]) -> _Function:
    return cast(_Function, _Later(find))


def _forward(op: str) -> _Operator:
    def method(self: Tensor, other: Operand, /) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return _dispatch.apply(op, (self, other))
        return _foreign.operate(op, self, other)

    return method


def _reflected(op: str) -> _Operator:
    def method(self: Tensor, other: Operand, /) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return _dispatch.apply(op, (other, self))
        return _foreign.operate(op, self, other, reflected=True)

    return method


def _in_place(op: str) -> _Operator:
    def method(self: Tensor, other: Operand, /) -> Tensor:
        return _dispatch.apply(op, (self, other), out=None if self._scalar else self)

    return method


def _unless_repeating(multiply: _Operator) -> _Operator:
    """As with NumPy's scalars, `[0] * count` repeats the list."""

    def method(self: Tensor, other: Operand, /) -> Any:
        if self._scalar and isinstance(other, list | tuple) and self.dtype.kind in "iu":
            return NotImplemented
        return multiply(self, other)

    return method


def _equality(op: str) -> _Operator:
    def method(self: Tensor, other: object, /) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return _dispatch.apply(op, (self, other))
        return _foreign.compare(op, self, other)

    return method


def _operators(op: str) -> tuple[_Operator, _Operator, _Operator]:
    return _forward(op), _reflected(op), _in_place(op)


class Tensor:
    """An array on a server. Make one with `asarray`, `zeros` and the like.

    Ops are queued and return at once. Only reading a value waits: `numpy`, `item`, `tolist`,
    `repr`, and the conversions to Python's numbers and to `bool`.
    """

    __slots__ = (
        "__weakref__",
        "_device",
        "_grad",
        "_handle",
        "_history",
        "_is_parameter",
        "_layout",
        "_place",
        "_scalar",
        "_shared",
        "_spec",
        "_storage",
    )
    __module__ = "fartensor"

    _device: Device
    _handle: int  # 0 once freed.
    _spec: Spec
    _storage: Storage
    _layout: Layout | None  # None for a whole storage.
    _scalar: bool  # A computed 0-d result. As with a NumPy scalar, `+=` rebinds it.
    _shared: SharedHandle | None  # If there is one, it frees the handle.
    _history: History | None  # None until the tensor has a view or requires grad.
    _place: tuple[Place, Place | None] | None  # A place of its history, and its own at that time.
    _grad: Tensor | None
    _is_parameter: bool

    def __init__(self, *args: NoReturn, **kwargs: NoReturn) -> None:
        raise TypeError("make a Tensor with fartensor.asarray, zeros, arange and the like")

    # What is known without asking.

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._spec.shape

    @shape.setter
    def shape(self, lengths: ShapeLike) -> None:
        self.replace(self.reshape(lengths, copy=False), allow_shape_mismatch=True)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a `numpy.dtype`."""
        return self._spec.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._spec.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._spec.size

    @property
    def nbytes(self) -> int:
        """The bytes that a download would bring."""
        return self._spec.nbytes

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._spec.dtype.itemsize

    def __len__(self) -> int:
        if not self.ndim:
            raise ArgumentError("len: a 0-d tensor has no length")
        return self.shape[0]

    # Lifetime.

    def free(self) -> None:
        """Release this tensor now. Its views stay valid, and a second call does nothing."""
        handle, shared, self._handle = self._handle, self._shared, 0
        self._shared = self._history = self._place = self._grad = None
        if handle and shared is None:
            self._device.session._outbox.free(handle)

    def __del__(self) -> None:
        try:
            if self._handle and self._shared is None:
                self._device.session._outbox.free(self._handle)
        except AttributeError:
            pass  # It was never finished.

    def copy(self, order: Order | None = "C") -> Tensor:
        """A copy, made on the server."""
        return _arranging.converted(self, "copy", (), _axis_order.letter("copy", order, "C"))

    def __copy__(self) -> Tensor:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Tensor:
        return _leaves.deep_copy(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a Tensor lives in its session and cannot be pickled; to hand it to another process, "
            "put it in session.store and pass the name, or pickle t.numpy()"
        )

    # Moving and overwriting.

    def to(self, device: Device | str) -> Tensor:
        """This tensor if it is on `device`; otherwise a copy there, made on the server."""
        return _placement.to(self, device)

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Tensor:
        """The Array API standard's name for `to`."""
        if stream is not None:
            raise ArgumentError("to_device: the server chooses the stream, so it must be None")
        return self.to(device)

    def to_(self, device: Device | str) -> Self:
        """Move this tensor, and wait. Its views stay where they were, as it does if this fails."""
        _placement.move(self, device)
        return self

    def replace(self, other: Tensor, allow_shape_mismatch: bool = False) -> Self:
        """Make this object stand for `other`'s data, dtype and device, as a view of it would."""
        _placement.replace(self, other, allow_shape_mismatch)
        return self

    def zero_(self) -> Self:
        """Set every element to zero."""
        if self._storage.copy_of:
            _chained.check_held("zero_", self, returns_it=True)
        _indexing.assign(self, 0, "zero_")
        return self

    def fill(self, value: Operand) -> None:
        """Set every element to `value`."""
        if self._storage.copy_of:
            _chained.check_held("fill", self)
        _indexing.assign(self, value, "fill")

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sort in place."""
        if self._storage.copy_of:
            _chained.check_held("sort", self)
        ranked = _sorting.sort(self, axis, kind, stable=stable)
        _recording.before_delivery(ranked, self)
        _indexing.assign(self, ranked, "sort")

    def put(self, indices: Operand, values: Operand) -> None:
        """See `fartensor.put`."""
        if self._storage.copy_of:
            _chained.check_held("put", self)
        _selection.put(self, indices, values)

    def copy_(self, source: Operand) -> Self:
        """Overwrite with `source`, which is broadcast and converted, and may be on any device."""
        if self._storage.copy_of:
            _chained.check_held("copy_", self, returns_it=True)
        _placement.copy_into(self, source)
        return self

    # Gradients.

    @property
    def requires_grad(self) -> bool:
        """Whether it was marked by `requires_grad_`, or was computed from a tensor that was."""
        return _leaves.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        _leaves.mark(self, required)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Make this a leaf: ops on it are recorded, and `backward` adds to its `grad`."""
        _leaves.mark(self, requires_grad)
        return self

    @property
    def grad(self) -> Tensor | None:
        """For a leaf, the sum of the gradients that `backward` has found. Set None to clear it."""
        return _leaves.grad_of(self)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        _leaves.set_grad(self, value)

    def backward(
        self,
        gradient: Operand | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add this tensor's gradient to the `grad` of each leaf that it was computed from.

        A tensor of several elements needs `gradient`, which weighs them. The tape is freed, unless
        `retain_graph` is true. With `create_graph` it is kept, and the gradients have gradients.
        """
        _leaves.backward(self, gradient, retain_graph, create_graph)

    def detach(self) -> Tensor:
        """A view of all of this tensor that does not require grad."""
        return _leaves.detach(self)

    # Reading values.

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The values, in a new array or in `out`, which must have this shape and dtype."""
        _recording.check_readable("numpy", self)
        return _transfer.to_host(self, out)

    def to_numpy(self) -> NDArray[Any]:
        """`numpy`, as libraries call it: it warns of the first large download in a session.

        Matplotlib looks for this name, and would otherwise read a histogram's data one by one.
        """
        _recording.check_implicit_read(self)
        _implicit.note_download(self)
        return self.numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("asarray: a remote tensor cannot become an array without a copy")
        array = np.asarray(self.to_numpy(), dtype)
        # Where NumPy would have given the array itself, a write to this one would be lost.
        is_copy = copy or self._scalar or array.dtype != self.dtype
        array.flags.writeable = bool(is_copy or _implicit.is_for_pandas(sys._getframe(1)))
        return array

    def item(self, *index: Any) -> Any:
        """The only element as a Python number; or that at an index, or at a flat position."""
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        chosen = self if not index else (self.reshape(-1) if len(index) == 1 else self)[index]
        _recording.check_readable("item", chosen)
        return chosen._only_value("item")

    def tobytes(self, order: Order | None = "C") -> bytes:
        """The values' bytes, by default in row-major order."""
        by_columns = _manipulation.reads_by_columns("tobytes", self, order, "CFAK")
        return self.numpy().tobytes("F" if by_columns else "C")

    def __bytes__(self) -> bytes:
        """As for an array, and for Python's own integers, one integer is a count of zeros."""
        is_count = not self.ndim and self.dtype.kind in "iu"
        return bytes(self.item()) if is_count else self.tobytes()

    def tolist(self) -> Any:
        """The values, as nested lists of Python numbers."""
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self._only_value("bool", "; use any() or all()"))

    def __int__(self) -> int:
        return int(self._real_value("int"))

    def __float__(self) -> float:
        _recording.check_readable("float", self)
        return float(self._real_value("float"))

    __trunc__ = __int__

    def is_integer(self) -> bool:
        """Whether the only element is a whole number."""
        return float(self.detach()).is_integer()

    def __complex__(self) -> complex:
        _recording.check_readable("complex", self)
        return complex(self._only_value("complex"))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise DTypeError(f"a {self.dtype} tensor of shape {self.shape} is not an integer")
        return operator.index(self.item())

    def __hash__(self) -> int:
        """Like a NumPy scalar, a computed 0-d result can be the key of a dictionary."""
        if not self._scalar:
            raise TypeError("unhashable type: 'Tensor'")
        return hash(self._only_value("hash"))

    def _real_value(self, op: str) -> Any:
        value = self._only_value(op)
        if isinstance(value, complex) and value.imag:
            raise DTypeError(f"{op}: {value} is not real; take .real first")
        return value.real

    def _only_value(self, op: str, hint: str = "") -> Any:
        if self.size != 1:
            raise ShapeError(f"{op}: a tensor of shape {self.shape} is not one value{hint}")
        return _transfer.to_host(self).item()

    def __repr__(self) -> str:
        return _text.as_repr(self)

    def __str__(self) -> str:
        return _text.as_str(self)

    def _repr_html_(self) -> str:
        from fartensor._display import cards

        return cards.of_tensor(self)

    def __format__(self, spec: str) -> str:
        return format(self._only_value("format") if spec and not self.ndim else str(self), spec)

    # Views and indexing.

    def __getitem__(self, key: Any) -> Tensor:
        return _indexing.get(self, key)

    def __setitem__(self, key: Any, value: Operand) -> None:
        if self._storage.copy_of:
            _chained.check_held("assign", self, value)
        _indexing.put(self, key, value)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool(_reductions.any(self == value))

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return _dispatch.view("permute_dims", self)

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return _dispatch.view("matrix_transpose", self)

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return _elementwise.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        if self._storage.copy_of:
            _chained.check_held("real", self)
        _indexing.assign(_dispatch.alias("real", self), value)

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts; for a real dtype, zeros."""
        return _elementwise.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        if self._storage.copy_of:
            _chained.check_held("imag", self)
        _indexing.assign(_dispatch.alias("imag", self), value)

    @property
    def flat(self) -> _flat.Flat:
        """The elements in row-major order, to iterate over, to index and to assign to."""
        return _flat.Flat(self)

    @flat.setter
    def flat(self, value: Operand) -> None:
        if self._storage.copy_of:
            _chained.check_held("flat", self)
        _flat.Flat(self)[:] = value

    def reshape(self, *shape: ShapeLike, order: Any = "C", copy: bool | None = None) -> Tensor:
        """See `fartensor.reshape`. The shape may be given as separate integers."""
        lengths: Any = shape[0] if len(shape) == 1 else shape
        return _manipulation.reshape(self, lengths, order, copy=copy)

    def transpose(self, *axes: Axis) -> Tensor:
        """See `fartensor.permute_dims`. The axes may be given as separate integers."""
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return _manipulation.permute_dims(self, order)

    def astype(
        self,
        dtype: DTypeLike,
        order: Order | None = "K",
        casting: Any = "unsafe",
        *,
        copy: bool = True,
    ) -> Tensor:
        """See `fartensor.astype`."""
        if casting != "unsafe" and not _dtypes.can_cast(self, dtype, casting):
            raise DTypeError(f"astype: {self.dtype} to {np.dtype(dtype)} is not a {casting!r} cast")
        return _creation.convert("astype", self, dtype, order, copy, None)

    def conj(self) -> Tensor:
        """The complex conjugate; for a real dtype, this tensor."""
        return _elementwise.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    # The functions of these names, with the tensor as their first argument.

    squeeze = _method(lambda: _manipulation.squeeze)
    swapaxes = _method(lambda: _manipulation.swapaxes)
    ravel = _method(lambda: _manipulation.ravel)
    flatten = _method(lambda: _manipulation.flatten)
    diagonal = _method(lambda: _manipulation.diagonal)
    repeat = _method(lambda: _manipulation.repeat)
    view = _method(lambda: _manipulation.reinterpret)
    take = _method(lambda: _selection.take)
    nonzero = _method(lambda: _searching.nonzero)
    searchsorted = _method(lambda: _searching.searchsorted)
    argsort = _method(lambda: _sorting.argsort)
    argpartition = _method(lambda: _sorting.argpartition)
    sum = _method(lambda: _reductions.sum)
    prod = _method(lambda: _reductions.prod)
    mean = _method(lambda: _reductions.mean)
    var = _method(lambda: _reductions.var)
    std = _method(lambda: _reductions.std)
    min = _method(lambda: _reductions.min)
    max = _method(lambda: _reductions.max)
    all = _method(lambda: _reductions.all)
    any = _method(lambda: _reductions.any)
    argmin = _method(lambda: _reductions.argmin)
    argmax = _method(lambda: _reductions.argmax)
    cumsum = _method(lambda: _cumulative.cumsum)
    cumprod = _method(lambda: _cumulative.cumprod)
    clip = _method(lambda: _elementwise.clip)
    round = _method(lambda: _elementwise.round)
    dot = _method(lambda: _linear_algebra.dot)
    trace = _method(lambda: _linear_algebra.trace)

    # Protocols of NumPy and of the Array API standard.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _numpy_protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _numpy_protocols.call_function(function, types, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in _info.API_VERSIONS:
            raise ArgumentError(f"api_version must be one of {', '.join(_info.API_VERSIONS)}")
        return sys.modules["fartensor"]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A download. So it cannot be had without a copy, or on another device than this CPU."""
        if copy is False or dl_device not in (None, (_dlpack.CPU, 0)):
            raise BufferError("a remote tensor can be exported only as a copy on the CPU")
        return _dlpack.to_capsule(self.to_numpy(), max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU, 0

    # Operators.

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__ = (
        _unless_repeating(_forward("multiply")),
        _unless_repeating(_reflected("multiply")),
    )
    __imul__ = _in_place("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__ = _equality("equal")  # type: ignore[assignment]
    __ne__ = _equality("not_equal")  # type: ignore[assignment]
    __matmul__, __rmatmul__ = _forward("matmul"), _reflected("matmul")
    __rpow__ = _reflected("pow")

    def __imatmul__(self, other: Operand, /) -> Tensor:
        return _linear_algebra.matmul(self, other, out=self)

    def __pow__(self, other: Operand, /) -> Tensor:
        if isinstance(other, _OPERAND_TYPES):
            return self._power(other, None)
        return cast(Tensor, _foreign.operate("pow", self, other))

    def __ipow__(self, other: Operand, /) -> Tensor:
        return self._power(other, None if self._scalar else self)

    def _power(self, exponent: Operand, out: Tensor | None) -> Tensor:
        # NumPy's operator has the same shortcuts, and they decide the last bit.
        if type(exponent) is int and exponent == 2:
            return _dispatch.apply("square", (self,), out=out)
        if self.dtype.kind in "fc":
            if type(exponent) is float and exponent == 0.5:
                return _dispatch.apply("sqrt", (self,), out=out)
            if type(exponent) is int and exponent == -1:
                return _dispatch.apply("reciprocal", (self,), out=out)
        return _elementwise.pow(self, exponent, out=out)

    def __divmod__(self, other: Operand, /) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand, /) -> tuple[Tensor, Tensor]:
        return _elementwise.floor_divide(other, self), _elementwise.remainder(other, self)

    def __neg__(self) -> Tensor:
        return _dispatch.apply("negative", (self,))

    def __pos__(self) -> Tensor:
        return _dispatch.apply("positive", (self,))

    def __abs__(self) -> Tensor:
        return _dispatch.apply("abs", (self,))

    def __round__(self, ndigits: int | None = None) -> Any:
        """As for a NumPy scalar: with no `ndigits`, a Python integer."""
        if ndigits is None:
            return round(self._only_value("round", "; use fartensor.round"))
        return _elementwise.round(self, ndigits)

    def __invert__(self) -> Tensor:
        return _dispatch.apply("bitwise_invert", (self,))


def history_of(x: Tensor) -> History:
    """The history that `x` shares with its views."""
    if x._history is None:
        fresh = History(x._spec)
        x._history = x._history or fresh  # Threads change only at calls, so this is atomic.
    return x._history


def twin(x: Tensor) -> Tensor:
    """Another object for the same handle, with no past. It costs the server nothing."""
    if x._shared is None:
        fresh = SharedHandle(x._device.session._outbox)
        if x._shared is None:  # Another thread may have come between.
            fresh.handle, x._shared = x._handle, fresh
    other = object.__new__(Tensor)
    other._device, other._spec = x._device, x._spec
    other._storage, other._layout = x._storage, x._layout
    other._history = None if x._layout is None else History(history_of(x).spec)
    other._place = other._grad = None
    other._scalar = other._is_parameter = False
    other._shared, other._handle = x._shared, x._handle
    return other


_OPERAND_TYPES = (Tensor, int, float, complex, np.generic, np.ndarray, list, tuple, range)

# These modules need the class above, and its methods need them.
from fartensor import (  # noqa: E402
    _arranging,
    _creation,
    _cumulative,
    _dispatch,
    _dtypes,
    _elementwise,
    _flat,
    _foreign,
    _implicit,
    _indexing,
    _info,
    _linear_algebra,
    _manipulation,
    _numpy_protocols,
    _placement,
    _reductions,
    _searching,
    _selection,
    _sorting,
    _transfer,
)
from fartensor._autograd import leaves as _leaves  # noqa: E402
from fartensor._autograd import recording as _recording  # noqa: E402
from fartensor._display import text as _text  # noqa: E402
