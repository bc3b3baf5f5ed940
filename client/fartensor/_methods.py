"""Gives `Tensor` its methods, and the core's other classes what needs the layers above them."""

from __future__ import annotations

import inspect
import math
import operator
import pickle
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, cached_property
from types import GenericAlias, ModuleType
from typing import Any, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fartensor._autograd import leaves, recording, replacing
from fartensor._core import axis_order, chained, dlpack, hooks, recorder, rehearsal, transfer, views
from fartensor._core import tensor as core
from fartensor._core.axis_order import Order
from fartensor._core.session import Device, Session
from fartensor._core.store import Store
from fartensor._core.tensor import Axis, Operand, ShapeLike, is_scalar
from fartensor._display import cards, text
from fartensor._interop import einops, foreign, implicit, info, numpy_protocols, pickling, public
from fartensor._io import mounts
from fartensor._link import sites
from fartensor._link.sites import known_as
from fartensor._lists.tensor_list import TensorList
from fartensor._numpy import (
    creation,
    cumulative,
    elementwise,
    indexing,
    linear_algebra,
    manipulation,
    masks,
    memory,
    rearranging,
    reductions,
    searching,
    selection,
    sorting,
)
from fartensor._numpy.flat import Flat
from fartensor._numpy.outputs import check_cast, deliver
from fartensor._saved.functions import Functions
from fartensor._saved.jobs import Jobs
from fartensor._saved.jobs import submit as jobs_submit
from fartensor_protos.dtypes import as_asked
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError
from fartensor_protos.leaving import left_to_numpy
from fartensor_protos.spec import Shape

_Operator: TypeAlias = Callable[["Tensor", Operand], "Tensor"]
_Class = TypeVar("_Class", bound=type)

_OPERAND_TYPES = core.Tensor, int, float, complex
_PURE = """
    __add__ __and__ __eq__ __floordiv__ __ge__ __getitem__ __gt__ __iadd__ __imul__ __ipow__
    __isub__ __itruediv__ __le__ __lt__ __matmul__ __mod__ __mul__ __ne__ __or__ __pow__ __radd__
    __rmul__ __rsub__ __rtruediv__ __setitem__ __sub__ __truediv__ all any argmax argmin argsort
    clip conj conjugate copy cumprod cumsum diagonal dot flatten max mean min prod ravel repeat
    reshape round searchsorted squeeze std sum swapaxes take trace transpose var
""".split()  # noqa: SIM905


@cache  # Two names of one method stay so.
def _quicker(name: str, method: Any) -> Any:
    method = method if sites.is_known(method) else known_as(name)(method)
    return rehearsal.templated(method, op="matmul" if name == "dot" else "")


def _completing(existing: type) -> Callable[[_Class], _Class]:
    """The body of the decorated class is added to `existing`, which its name then stands for."""

    def complete(body: _Class) -> _Class:
        for name in vars(body).keys() - {"__dict__", "__weakref__"}:
            member = vars(body)[name]
            if existing is core.Tensor and name in _PURE:
                member = _quicker("conj" if name == "conjugate" else name, member)
            if not (existing is core.Tensor and core.defers_to(name, member)):
                setattr(existing, name, member)
        return cast(_Class, existing)

    return complete


def _forward(op: str) -> _Operator:
    @known_as(op)
    def method(self: Tensor, other: Operand, /) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return recorder.apply(op, (self, other))
        return foreign.operate(op, self, other)

    return method


def _reflected(op: str) -> _Operator:
    @known_as(op)
    def method(self: Tensor, other: Operand, /) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return recorder.apply(op, (other, self))
        return foreign.operate(op, self, other, reflected=True)

    return method


def _in_place(op: str) -> _Operator:
    @known_as(op)
    def method(self: Tensor, other: Operand, /) -> Tensor:
        return recorder.apply(op, (self, other), out=None if is_scalar(self) else self)

    return method


def _multiplication(*, reflected: bool) -> _Operator:
    @known_as("multiply")
    def method(self: Tensor, other: Operand, /) -> Any:
        if is_scalar(self) and isinstance(other, list | tuple | str) and self.dtype.kind in "iu":
            return NotImplemented  # As with NumPy's scalars, `[0] * count` repeats the list.
        if not isinstance(other, _OPERAND_TYPES):
            return foreign.operate("multiply", self, other, reflected)
        return recorder.apply("multiply", (other, self) if reflected else (self, other))

    return method


def _equality(op: str) -> _Operator:
    @known_as(op)
    def method(self: Tensor, other: object, /) -> Any:
        if isinstance(other, _OPERAND_TYPES):
            return recorder.apply(op, (self, other))
        return foreign.compare(op, self, other)

    return method


def _operators(op: str) -> tuple[_Operator, _Operator, _Operator]:
    return _forward(op), _reflected(op), _in_place(op)


@_completing(core.Tensor)
class Tensor(core.TensorData):
    """An array on a server. Make one with `asarray`, `zeros` and the like.

    Ops are queued and return at once. Only reading a value waits: `numpy`, `item`, `tolist`,
    `repr`, and the conversions to Python's numbers and to `bool`.
    """

    __module__ = "fartensor"

    @known_as("ndarray")
    def __new__(
        cls, shape: ShapeLike, dtype: DTypeLike | None = None, *, order: Order | None = None
    ) -> Tensor:
        if isinstance(shape, Fraction):  # As `statistics` makes a result of its data's type.
            return cast(Tensor, np.float64(shape))
        if dtype is None and not isinstance(shape, int | np.integer | tuple):
            # In PyTorch, `Tensor([2, 3])` has those values.
            raise ArgumentError("takes a shape as a tuple; make a Tensor with values by asarray")
        return creation.empty(shape, dtype, order)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._spec.shape

    @shape.setter
    def shape(self, lengths: ShapeLike) -> None:
        self.replace(self.reshape(lengths, copy=False), allow_shape_mismatch=True)

    __class_getitem__: Any = classmethod(GenericAlias)

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from an element to the next, along each axis."""
        return memory.strides_shown(self)

    @property
    def flags(self) -> memory.Flags:
        """NumPy's flags, of which `writeable` can be set. Later views inherit that."""
        return memory.Flags(self)

    def setflags(self, *, write: bool | None = None) -> None:
        """Set `flags.writeable`."""
        if write is not None:
            self.flags.writeable = write

    @property
    def base(self) -> Tensor | None:
        """The tensor that this is a view of, or None."""
        return None if self.flags.owndata else core.owner_of(self)

    @property
    def nbytes(self) -> int:
        """The bytes that a download would bring."""
        return self.size * self.dtype.itemsize

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @known_as("len")
    def __len__(self) -> int:
        if not self.ndim:
            raise ArgumentError("a 0-d tensor has no length")
        return self.shape[0]

    def copy(self, order: Order | None = "C") -> Tensor:
        """A copy, made on the server."""
        return recorder.converted(self, axis_order.letter(order, "C"))

    def __copy__(self) -> Tensor:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Tensor:
        return leaves.deep_copy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.by_value(self)

    def dumps(self) -> bytes:
        """Its pickle. It waits."""
        return pickle.dumps(self)

    def dump(self, file: Any) -> None:
        """Write its pickle to a path or a file. It waits."""
        self.numpy().dump(file)

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the bare values to a path or a file: as bytes, or with `sep` as text. It waits."""
        self.numpy().tofile(fid, sep, format)

    # Moving and overwriting.

    def to(self, device: Device | str) -> Tensor:
        """This tensor if it is on `device`; otherwise a copy there, made on the server."""
        return recorder.to(self, device)

    def to_device(self, device: Device | str, /, *, stream: None = None) -> Tensor:
        """The Array API standard's name for `to`."""
        if stream is not None:
            raise ArgumentError("the server chooses the stream, so it must be None")
        return self.to(device)

    def to_(self, device: Device | str) -> Self:
        """Move this tensor, and wait. Its views stay where they were, as it does if this fails."""
        replacing.move(self, device)
        return self

    def replace(self, other: Tensor, allow_shape_mismatch: bool = False) -> Self:
        """Make this object stand for `other`'s data, dtype and device, as a view of it would."""
        replacing.replace(self, other, allow_shape_mismatch)
        return self

    def zero_(self) -> Self:
        """Set every element to zero."""
        chained.check_held(self, returns_it=True)
        indexing.assign(self, 0)
        return self

    def fill(self, value: Operand) -> None:
        """Set every element to `value`."""
        chained.check_held(self)
        indexing.assign(self, value)

    def sort(
        self,
        axis: int = -1,
        kind: str | None = None,
        order: None = None,
        *,
        stable: bool | None = None,
    ) -> None:
        """Sort in place."""
        chained.check_held(self)
        deliver(sorting.sort(self, operator.index(axis), kind, order, stable=stable), self)

    def partition(
        self, kth: ShapeLike, axis: int = -1, kind: Any = "introselect", order: None = None
    ) -> None:
        """Partition in place."""
        chained.check_held(self)
        deliver(sorting.partition(self, kth, operator.index(axis), kind, order), self)

    def put(self, indices: Operand, values: Operand, mode: selection.Mode = "raise") -> None:
        """See `fartensor.put`."""
        chained.check_held(self)
        selection.put(self, indices, values, mode)

    def resize(self, *new_shape: ShapeLike, refcheck: bool = True) -> None:
        """Take this shape, cut short or filled up with zeros. Views then keep the old elements."""
        chained.check_held(self)
        lengths: Any = new_shape[0] if len(new_shape) == 1 else new_shape
        if new_shape and lengths is not None:
            self.replace(memory.resized(self, lengths), allow_shape_mismatch=True)
            if self.base is not None and self.base.shape == self.shape:
                core.make_owner(self)

    def byteswap(self, inplace: bool = False) -> Tensor:
        """With the bytes of each number reversed."""
        octets = self.flatten().view("uint8").reshape(-1, self.real.itemsize)
        swapped = octets[:, ::-1].flatten().view(self.dtype).reshape(self.shape)
        return deliver(views.doubt_unless_plain(swapped, self), self if inplace else None)

    def copy_(self, source: Operand) -> Self:
        """Overwrite with `source`, which is broadcast and converted, and may be on any device."""
        chained.check_held(self, returns_it=True)
        indexing.copy_into(self, source)
        return self

    # Gradients.

    @property
    def requires_grad(self) -> bool:
        """Whether it was marked by `requires_grad_`, or was computed from a tensor that was."""
        return leaves.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        leaves.mark(self, required)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Make this a leaf: ops on it are recorded, and `backward` adds to its `grad`."""
        leaves.mark(self, requires_grad)
        return self

    @property
    def grad(self) -> Tensor | None:
        """For a leaf, the sum of the gradients that `backward` has found. Set None to clear it."""
        return leaves.grad_of(self)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        leaves.set_grad(self, value)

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
        leaves.backward(self, gradient, retain_graph, create_graph)

    def detach(self) -> Tensor:
        """A view of all of this tensor that does not require grad."""
        return leaves.detach(self)

    # Reading values.

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """The values, in a new array or in `out`, which must have this shape and dtype."""
        recording.check_readable(self)
        return transfer.to_host(self, out)

    def to_numpy(self) -> NDArray[Any]:
        """`numpy`, as libraries call it: it warns of the first large download in a session.

        Matplotlib looks for this name, and would otherwise read a histogram's data one by one.
        """
        recording.check_implicit_read(self)
        implicit.note_download(self)
        return self.numpy()

    @known_as("asarray")
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a remote tensor cannot become an array without a copy")
        array = np.asarray(self.to_numpy(), dtype)
        # Where NumPy would have given the array itself, a write to this one would be lost.
        is_copy = copy or is_scalar(self) or array.dtype != self.dtype
        array.flags.writeable = bool(is_copy or implicit.is_for_pandas(sys._getframe(1)))
        return array

    def item(self, *index: Any) -> Any:
        """The only element as a Python number; or that at an index, or at a flat position."""
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        chosen = self if not index else (self.reshape(-1) if len(index) == 1 else self)[index]
        recording.check_readable(chosen)
        return _only_value(chosen)

    def tobytes(self, order: Order | None = "C") -> bytes:
        """The values' bytes, by default in row-major order."""
        by_columns = manipulation.reads_by_columns(self, order, "CFAK")
        return self.numpy().tobytes("F" if by_columns else "C")

    def __bytes__(self) -> bytes:
        """As for an array, and for Python's own integers, one integer is a count of zeros."""
        is_count = not self.ndim and self.dtype.kind in "iu"
        return bytes(self.item()) if is_count else self.tobytes()

    def tolist(self) -> Any:
        """The values, as nested lists of Python numbers."""
        return self.numpy().tolist()

    @known_as("bool")
    def __bool__(self) -> bool:
        return bool(_only_value(self, "; use any() or all()"))

    @known_as("int")
    def __int__(self) -> int:
        return int(_real_value(self))

    @known_as("float")
    def __float__(self) -> float:
        recording.check_readable(self)
        return float(_real_value(self))

    __trunc__ = __int__

    def __floor__(self) -> int:
        return int(math.floor(_real_value(self)))  # noqa: RUF046

    def __ceil__(self) -> int:
        return int(math.ceil(_real_value(self)))  # noqa: RUF046

    def as_integer_ratio(self) -> tuple[int, int]:
        """The only element, as an exact fraction."""
        return Fraction(_real_value(self)).as_integer_ratio()

    @property
    def numerator(self) -> int:
        return _as_rational(self).numerator

    @property
    def denominator(self) -> int:
        return _as_rational(self).denominator

    def __dir__(self) -> list[str]:
        return dir(core.Tensor)  # And not that of a scalar's `__class__`.

    def is_integer(self) -> bool:
        """Whether the only element is a whole number."""
        return float(self.detach()).is_integer()

    @known_as("complex")
    def __complex__(self) -> complex:
        recording.check_readable(self)
        return complex(_only_value(self))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise DTypeError(f"a {self.dtype} tensor of shape {self.shape} is not an integer")
        return operator.index(self.item())

    @known_as("hash")
    def __hash__(self) -> int:
        """Like a NumPy scalar, a computed 0-d result can be the key of a dictionary."""
        if not is_scalar(self):
            raise TypeError("unhashable type: 'Tensor'")
        return hash(_only_value(self))

    def __repr__(self) -> str:
        return text.as_repr(self)

    def __str__(self) -> str:
        return text.as_str(self)

    def _repr_html_(self) -> str:
        return cards.of_tensor(self)

    @known_as("format")
    def __format__(self, spec: str) -> str:
        return format(_only_value(self) if spec and not self.ndim else str(self), spec)

    # Views and indexing.

    @known_as("index")
    def __getitem__(self, key: Any) -> Tensor:
        return indexing.get(self, key)

    @known_as("assign")
    def __setitem__(self, key: Any, value: Operand) -> None:
        chained.check_held(self, value)
        indexing.put(self, key, value)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool(reductions.any(self == value))

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return recorder.view("permute_dims", self)

    @property
    @known_as("mT")
    def mT(self) -> Tensor:
        """A view with the last two axes swapped."""
        return recorder.view("matrix_transpose", self)

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return elementwise.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        chained.check_held(self)
        indexing.assign(views.alias("real", self), value)

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts; for a real dtype, zeros."""
        return elementwise.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        chained.check_held(self)
        indexing.assign(views.alias("imag", self), value)

    @property
    def flat(self) -> Flat:
        """The elements in row-major order, to iterate over, to index and to assign to."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Operand) -> None:
        chained.check_held(self)
        Flat(self)[:] = value

    def reshape(self, *shape: ShapeLike, order: Any = "C", copy: bool | None = None) -> Tensor:
        """See `fartensor.reshape`. The shape may be given as separate integers."""
        lengths: Any = shape[0] if len(shape) == 1 else shape
        return manipulation.reshape(self, lengths, order, copy=copy)

    def transpose(self, *axes: Axis) -> Tensor:
        """See `fartensor.permute_dims`. The axes may be given as separate integers."""
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return manipulation.permute_dims(self, order)

    def astype(
        self,
        dtype: DTypeLike,
        order: Order | None = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Tensor:
        """See `fartensor.astype`."""
        wanted = as_asked(dtype)
        if casting != "unsafe":
            check_cast(self.dtype, wanted, casting)
        return creation.convert("astype", self, wanted, order, copy, None)

    def view(self, dtype: Any = None, type: Any = None) -> Tensor:
        """The same bytes as another dtype. The last axis makes up a difference in size."""
        kinds = [x for x in (dtype, type) if inspect.isclass(x)]
        if any(issubclass(x, core.Tensor) and x is not core.Tensor for x in kinds):
            raise UnsupportedError("a tensor cannot be of a subclass; subclass numpy.ndarray")
        if type not in (None, core.Tensor):
            raise left_to_numpy(ArgumentError(f"a tensor cannot be a {type.__name__}"))
        return manipulation.reinterpret(self, None if dtype is core.Tensor else dtype)

    def compress(
        self, condition: Operand, axis: int | None = None, out: Tensor | None = None
    ) -> Tensor:
        """See `fartensor.compress`."""
        return selection.compress(condition, self, axis, out)

    def choose(
        self, *choices: Any, out: Tensor | None = None, mode: selection.Mode = "raise"
    ) -> Tensor:
        """See `fartensor.choose`. The choices may be given separately."""
        return searching.choose(self, choices[0] if len(choices) == 1 else choices, out, mode)

    def conj(self) -> Tensor:
        """The complex conjugate; for a real dtype, this tensor."""
        return elementwise.conj(self) if self.dtype.kind == "c" else self

    conjugate = conj

    # The functions of these names, with the tensor as their first argument.

    squeeze = manipulation.squeeze
    swapaxes = manipulation.swapaxes
    ravel = manipulation.ravel
    flatten = manipulation.flatten
    diagonal = manipulation.diagonal
    repeat = rearranging.repeat
    take = selection.take
    nonzero = masks.nonzero
    searchsorted = searching.searchsorted
    argsort = sorting.argsort
    argpartition = sorting.argpartition
    sum = reductions.sum
    prod = reductions.prod
    mean = reductions.mean
    var = reductions.var
    std = reductions.std
    min = reductions.min
    max = reductions.max
    all = reductions.all
    any = reductions.any
    argmin = reductions.argmin
    argmax = reductions.argmax
    cumsum = cumulative.cumsum
    cumprod = cumulative.cumprod
    clip = elementwise.clip
    round = elementwise.round
    dot = linear_algebra.dot
    trace = linear_algebra.trace

    # Protocols of NumPy and of the Array API standard.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_protocols.call_function(function, types, args, kwargs)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in info.API_VERSIONS:
            raise ArgumentError(f"api_version must be one of {', '.join(info.API_VERSIONS)}")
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
        if copy is False or dl_device not in (None, (dlpack.CPU, 0)):
            raise BufferError("a remote tensor can be exported only as a copy on the CPU")
        return dlpack.to_capsule(self.to_numpy(), max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU, 0

    # Operators.

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__ = _multiplication(reflected=False), _multiplication(reflected=True)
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

    @known_as("matmul")
    def __imatmul__(self, other: Operand, /) -> Tensor:
        return linear_algebra.matmul(self, other, out=self)

    @known_as("pow")
    def __pow__(self, other: Operand, /) -> Tensor:
        if isinstance(other, _OPERAND_TYPES):
            return _power(self, other, None)
        return cast(Tensor, foreign.operate("pow", self, other))

    @known_as("pow")
    def __ipow__(self, other: Operand, /) -> Tensor:
        return _power(self, other, None if is_scalar(self) else self)

    @known_as("divmod")
    def __divmod__(self, other: Operand, /) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    @known_as("divmod")
    def __rdivmod__(self, other: Operand, /) -> tuple[Tensor, Tensor]:
        return elementwise.floor_divide(other, self), elementwise.remainder(other, self)

    @known_as("negative")
    def __neg__(self) -> Tensor:
        return recorder.apply("negative", (self,))

    @known_as("positive")
    def __pos__(self) -> Tensor:
        return recorder.apply("positive", (self,))

    @known_as("abs")
    def __abs__(self) -> Tensor:
        return recorder.apply("abs", (self,))

    @known_as("round")
    def __round__(self, ndigits: int | None = None) -> Any:
        """As for a NumPy scalar: with no `ndigits`, a Python integer."""
        if ndigits is None:
            return round(_only_value(self, "; use fartensor.round"))
        return elementwise.round(self, ndigits)

    @known_as("bitwise_invert")
    def __invert__(self) -> Tensor:
        return recorder.apply("bitwise_invert", (self,))


def _as_rational(x: Tensor) -> int:
    if x.ndim or x.dtype.kind not in "iu":
        raise AttributeError("only a single integer has a numerator and a denominator")
    return int(x)


def _real_value(x: Tensor) -> Any:
    value = _only_value(x)
    if isinstance(value, complex) and value.imag:
        raise DTypeError(f"{value} is not real; take .real first")
    return value.real


def _only_value(x: Tensor, hint: str = "") -> Any:
    if x.size != 1:
        raise ShapeError(f"a tensor of shape {x.shape} is not one value{hint}")
    return transfer.to_host(x).item()


def _power(x: Tensor, exponent: Operand, out: Tensor | None) -> Tensor:
    # NumPy's operator has the same shortcuts, and they decide the last bit.
    if type(exponent) is int and exponent == 2:
        return recorder.apply("square", (x,), out=out)
    if x.dtype.kind in "fc":
        if type(exponent) is float and exponent == 0.5:
            return recorder.apply("sqrt", (x,), out=out)
        if type(exponent) is int and exponent == -1:
            return recorder.apply("reciprocal", (x,), out=out)
    return elementwise.pow(x, exponent, out=out)


@_completing(Session)
class _Session:
    __module__, __doc__ = "fartensor", Session.__doc__
    _repr_html_ = cards.of_session

    @cached_property
    def store(self: Any) -> Store:
        """A mapping from names to tensors that outlive the session."""
        return Store(self)

    @cached_property
    def functions(self: Any) -> Functions:
        """A mapping from names to saved functions."""
        return Functions(self)

    @cached_property
    def jobs(self: Any) -> Jobs:
        """A mapping from names to jobs."""
        return Jobs(self)

    submit = known_as("submit")(jobs_submit)
    open = known_as("open")(mounts.open_mounted)
    listdir = known_as("listdir")(mounts.listdir)


def _numpys_method(name: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


for _name in ("astype", "view"):
    _method = known_as(_name)(getattr(Tensor, _name))
    _public = public.leaving(_method, _numpys_method(_name), _name)
    setattr(Tensor, _name, rehearsal.templated(_public, _method) if _name == "astype" else _public)
Store._repr_html_ = cards.of_store  # type: ignore[attr-defined]
TensorList._repr_html_ = cards.of_list  # type: ignore[attr-defined]
hooks.before_connecting.append(einops.introduce_to_einops)
