"""Steps written in JSON, recorded into a job. What they name are values: no write reaches back."""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from fartensor import Device, Tensor, result_type
from fartensor._hosting import alias, apply
from fartensor_formats import json
from fartensor_formats.payload import Payload
from fartensor_protos import dtypes, ops
from fartensor_protos.errors import ArgumentError, Error, UnsupportedError, about, quote
from fartensor_protos.names import existing_name, spec_in
from fartensor_protos.ops.elementwise import COMPARISONS
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.doors.rest.jobs import calls, signatures
from fartensor_server.doors.rest.jobs.functions import FUNCTIONS, Function
from fartensor_server.doors.rest.jobs.job import Job

OFFERED = sorted({*ops.OPS, *FUNCTIONS})

_OPERAND_FORMS = (
    'a number, a nested list, {"data": ..., "dtype": ...}, {"tensor": NAME} or {"step": ID}'
)


class Result(NamedTuple):
    tensor: Tensor
    name: str | None = None
    """The stored tensor whose new value this is, if the step wrote into one."""


def generated_name() -> str:
    return f"tmp-{secrets.token_hex(12)}"


def no_such_op(name: str) -> str:
    like = get_close_matches(name[:80], OFFERED)
    hint = f"try {', '.join(like)}, or see" if like else "see"
    return f"there is no op {quote(name)}; {hint} GET /v1/ops"


def written_names(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[str]:
    """The stored tensors that a step would write into."""
    targets = [kwargs.get("out")]
    if op in ops.OPS and ops.OPS[op].kind is ops.Kind.UPDATE:
        targets += [*args[:1], kwargs.get(signatures.form_of(ops.OPS[op]).operands[0])]
    elif op in FUNCTIONS and FUNCTIONS[op].updates:
        targets += [*args[:1], kwargs.get(signatures.form_of_function(FUNCTIONS[op]).operands[0])]
    for target in targets:
        match target:
            case str(name) | {"tensor": str(name)}:
                yield existing_name(name)


def steps_used(args: list[Any], kwargs: Mapping[str, Any]) -> Iterator[str]:
    for x in calls.objects_in([args, *kwargs.values()]):
        if isinstance(step := x.get("step"), str):
            yield step


class Script:
    """The steps of one request, and the names that they have read and written."""

    def __init__(self, job: Job) -> None:
        self.written: dict[str, Tensor] = {}
        """The new values of stored tensors."""
        self.inputs: dict[str, Tensor] = {}
        """Of a function that is being defined."""
        self._job = job
        self._fetched: dict[str, Tensor] = {}
        self._steps: dict[str, list[Result]] = {}

    def results_of(self, step: str) -> list[Result]:
        if step not in self._steps:
            raise ArgumentError(f"no earlier step has the id {quote(step)}")
        return self._steps[step]

    def add(
        self, step: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any], label: str = ""
    ) -> None:
        """Record a step. Its errors begin with `label`, and then with its op."""
        kwargs = dict(kwargs)
        out, accumulate, device = (kwargs.pop(x, None) for x in ("out", "accumulate", "device"))
        if name == ops.TRANSFER and len(args) == 2 and device is None:
            *args, device = args
        with self._job.link.naming(label):
            if step in self._steps:
                raise ArgumentError("an earlier step has the same id")
            given = _bound(name, args, kwargs)
        is_op = isinstance(given, signatures.Arguments)
        with self._job.link.naming(f"{label}: {name}" if label else name, bounded=not is_op):
            if accumulate is not None and (
                type(accumulate) is not bool or (accumulate and not out)
            ):
                raise ArgumentError("accumulate must be true or false, and needs out")
            if isinstance(given, signatures.Arguments):
                results = self._apply(ops.OPS[name], given, device)
            else:
                results = self._call(FUNCTIONS[name], given, device)
            if out is not None:
                if len(results) != 1:
                    raise ArgumentError(f"has {len(results)} results, so it cannot take out")
                results = [self._write(results[0].tensor, out, bool(accumulate))]
        self._steps[step] = results

    def argument(self, value: Any, like: pb.Stored | None = None) -> Tensor:
        """A tensor for a function's input. Inline data takes the dtype and device of `like`."""
        if (tensor := self._named(value)) is not None:
            return tensor
        stated = value if isinstance(value, dict) else {}
        device = self._job.device(like.device if like else stated.get("device"))
        dtype = spec_in(like).dtype if like and "dtype" not in stated else None
        array = json.read_inline(value, dtype, device.dtypes)
        return self._job.constant(Payload.of(array), device)

    def forget(self, steps: Collection[str]) -> None:
        """Free their results. Doing so straight after the last use is what lets ops fuse."""
        for step in steps:
            self._steps[step] = []

    def _apply(self, op: ops.Op, arguments: signatures.Arguments, asked: Any) -> list[Result]:
        given, params = arguments
        if asked is None and op.name == ops.TRANSFER:
            raise ArgumentError('needs a device, such as "cpu"')
        device = self._device_for([x for x in given if isinstance(x, dict)], asked)
        # What is viewed, moved or updated has to be a tensor.
        whole = op.kind in (ops.Kind.VIEW, ops.Kind.UPDATE) or op.name == ops.TRANSFER
        operands = []
        for at, value in enumerate(given):
            with about(f"operand {at + 1}"):
                operands.append(self._operand(value, device, whole and not at))
        if op.kind is ops.Kind.VIEW:
            return [Result(alias(op.name, operands[0].to(device), params))]
        updated = [self._replacing(given[0], operands.pop(0))] if op.kind is ops.Kind.UPDATE else []
        target, more = updated[0].tensor if updated else None, list[Tensor]()
        first = apply(op.name, operands, params, device, target, more, arranged=True)
        for at, dtype in self._job.link.tape.last_call.scalars:
            # Stricter than NumPy, which would take a number that does not fit as infinite.
            json.scalar(operands[at], result_type(*operands) if op.name in COMPARISONS else dtype)
        return list(map(Result, more if updated else [first, *more])) or updated

    def _call(self, function: Function, given: calls.Given, asked: Any) -> list[Result]:
        device = self._device_for(list(calls.objects_in(list(given.operands.values()))), asked)
        operands = calls.converted(function, given.operands, lambda x: self._operand(x, device))
        if not function.updates:
            return list(map(Result, calls.results(function, operands | given.plain, device)))
        first = signatures.form_of_function(function).operands[0]
        target = self._replacing(given.operands[first], operands[first])
        calls.results(function, operands | given.plain | {first: target.tensor}, device)
        return [target]

    def _device_for(self, objects: Sequence[dict[str, Any]], asked: Any) -> Device:
        """The one asked for; else that of the first reference; else one that inline data states."""
        for x in objects if asked is None else ():
            if (tensor := self._named(x)) is not None:
                return tensor.device
        stated = (x.get("device") for x in objects)
        return self._job.device(next(filter(None, stated), None) if asked is None else asked)

    def _write(self, value: Tensor, out: Any, accumulate: bool) -> Result:
        out = {"tensor": out} if isinstance(out, str) else out
        old = self._named(out)
        if old is None:
            raise ArgumentError('out must be {"tensor": NAME} or {"step": ID}')
        dtypes.check_can_hold(old.dtype, value.dtype)
        ops.check_fits(old.shape, value.shape)
        target = self._replacing(out, old)
        if accumulate:
            apply("add", (target.tensor, value), out=target.tensor)
        else:
            apply("astype", (value,), (("dtype", dtypes.name_of(old.dtype)),), out=target.tensor)
        return target

    def _replacing(self, given: Any, old: Any) -> Result:
        """A copy of `old` to write into, which is what `given` stands for from now on."""
        copy = apply("copy", (old,))
        match given:
            case {"tensor": str(name)}:
                self.written[existing_name(name)] = copy
                return Result(copy, existing_name(name))
            case {"input": str(name)}:
                self.inputs[name] = copy
            case {"step": str(step)}:
                self._steps[step][given.get("index", 0)] = Result(copy)
        return Result(copy)

    def _named(self, value: Any) -> Tensor | None:
        """The tensor that an argument refers to, if it is a reference."""
        match value:
            case {"tensor": str(text), **rest} if not rest:
                name = existing_name(text)
                if name not in self._fetched:
                    self._fetched[name] = self._job.fetch(name)
                return self.written.get(name, self._fetched[name])
            case {"input": str(name), **rest} if not rest:
                if name not in self.inputs:
                    raise ArgumentError(f"there is no input named {quote(name)}")
                return self.inputs[name]
            case {"step": str(step), **rest} if rest.keys() <= {"index"}:
                results = self.results_of(step)
                index = rest.get("index", 0 if len(results) == 1 else None)
                if type(index) is not int or not 0 <= index < len(results):
                    raise ArgumentError(
                        f'step {quote(step)} has {len(results)} results; choose one with "index", '
                        "counting from 0"
                    )
                return results[index].tensor
        return None

    def _operand(self, value: Any, device: Device, as_tensor: bool = False) -> Any:
        """A tensor, or else a number."""
        if (tensor := self._named(value)) is not None:
            return tensor
        value = json.NON_FINITE.get(value, value) if isinstance(value, str) else value
        match value:
            case bool() | int() | float() if not as_tensor:
                return value
            case bool() | int() | float() | list() | {"data": _}:
                array = json.read_inline(value, None, device.dtypes)
            case {"seed": seed, **rest} if not rest:
                if seed is not None and not (type(seed) is int and 0 <= seed < 1 << 128):
                    raise ArgumentError("a seed is an integer from 0 to 2**128 - 1, or null")
                array = ops.random.pack_state(np.random.PCG64(seed).state)
            case _:
                raise ArgumentError(f"{quote(value)} is not {_OPERAND_FORMS}")
        return self._job.constant(Payload.of(array), device)


def _bound(
    name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> signatures.Arguments | calls.Given:
    """Where a name is both an op and a function, the op has all the calls that fit it."""
    op, function = ops.OPS.get(name), FUNCTIONS.get(name)
    if op and function:
        with suppress(Error):
            arguments = signatures.bind(op, args, kwargs)
            flattens = ("axis", None) in arguments.params and name not in ("std", "var")
            if not (flattens or None in arguments.operands):
                return arguments
    if function:
        return calls.sorted_out(function, args, kwargs)
    if op:
        return signatures.bind(op, args, kwargs)
    raise UnsupportedError(no_such_op(name))
