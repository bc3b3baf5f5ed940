"""Steps written in JSON, recorded into a job. What they name are values: no write reaches back."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fartensor_formats import json
from fartensor_formats.payload import Payload
from fartensor_protos import dtypes, ops
from fartensor_protos.errors import ArgumentError, about, quote
from fartensor_protos.names import existing_name
from fartensor_server.doors.rest.jobs import signatures
from fartensor_server.doors.rest.jobs.job import Job, Operand, Ref
from fartensor_server.memory.devices import Device

_OPERAND_FORMS = (
    'a number, a nested list, {"data": ..., "dtype": ...}, {"tensor": NAME} or {"step": ID}'
)


class Result(NamedTuple):
    tensor: Ref
    name: str | None = None
    """The stored tensor whose new value this is, if the step wrote into one."""


def generated_name() -> str:
    return f"tmp-{secrets.token_hex(12)}"


def written_names(op: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[str]:
    """The stored tensors that a step would write into."""
    targets = [kwargs.get("out")]
    if op in ops.OPS and ops.OPS[op].kind is ops.Kind.UPDATE:
        targets += [*args[:1], kwargs.get(signatures.form_of(ops.OPS[op]).operands[0])]
    for target in targets:
        match target:
            case str(name) | {"tensor": str(name)}:
                yield existing_name(name)


class Script:
    """The steps of one request, and the names that they have read and written."""

    def __init__(self, job: Job) -> None:
        self.written: dict[str, Ref] = {}
        """The new values of stored tensors."""
        self._job = job
        self._fetched: dict[str, Ref] = {}
        self._steps: dict[str, list[Result]] = {}

    def results_of(self, step: str) -> list[Result]:
        if step not in self._steps:
            raise ArgumentError(f"no earlier step has the id {quote(step)}")
        return self._steps[step]

    def add(self, step: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if step in self._steps:
            raise ArgumentError("an earlier step has the same id")
        op, kwargs = ops.lookup(name), dict(kwargs)
        out, accumulate, device = (kwargs.pop(x, None) for x in ("out", "accumulate", "device"))
        if name == ops.TRANSFER and len(args) == 2 and device is None:
            *args, device = args
        if accumulate is not None and (type(accumulate) is not bool or (accumulate and not out)):
            raise ArgumentError(f"{name}: accumulate must be true or false, and needs out")
        results = self._apply(op, signatures.bind(op, args, kwargs), device)
        if out is not None:
            if len(results) != 1:
                raise ArgumentError(f"{name}: has {len(results)} results, so it cannot take out")
            results = [self._write(name, results[0].tensor, out, bool(accumulate))]
        self._steps[step] = results

    def _apply(self, op: ops.Op, arguments: signatures.Arguments, asked: Any) -> list[Result]:
        job, (given, params) = self._job, arguments
        with about(op.name):
            if asked is None and op.name == ops.TRANSFER:
                raise ArgumentError('needs a device, such as "cpu"')
            found = [self._named(x) for x in given]
            beside = next((x.device for x in found if x), None)
            if asked is None and beside is None:
                stated = (x.get("device") for x in given if isinstance(x, dict))
                asked = next(filter(None, stated), None)
            device = (
                job.devices.named(asked) if asked is not None else beside or job.devices.default
            )
            # What is viewed, moved or updated has to be a tensor.
            whole = op.kind in (ops.Kind.VIEW, ops.Kind.UPDATE) or op.name == ops.TRANSFER
            operands: list[Operand] = []
            for at, (value, tensor) in enumerate(zip(given, found, strict=True)):
                with about(f"operand {at + 1}"):
                    operands.append(tensor or self._inline(value, device, whole and not at))
        if op.kind is not ops.Kind.UPDATE:
            return [Result(x) for x in job.apply(op.name, operands, params, device)]
        target = self._replacing(given[0], operands[0])
        drawn = job.apply(op.name, operands[1:], params, device, target.tensor)
        return [Result(x) for x in drawn] or [target]

    def _write(self, op: str, value: Ref, out: Any, accumulate: bool) -> Result:
        out = {"tensor": out} if isinstance(out, str) else out
        old = self._named(out)
        if old is None:
            raise ArgumentError(f'{op}: out must be {{"tensor": NAME}} or {{"step": ID}}')
        dtypes.check_can_hold(op, old.spec.dtype, value.spec.dtype)
        ops.check_fits(op, old.spec.shape, value.spec.shape)
        target = self._replacing(out, old)
        if accumulate:
            self._job.apply("add", (target.tensor, value), target=target.tensor)
        else:
            params = (("dtype", dtypes.name_of(old.spec.dtype)),)
            self._job.apply("astype", (value,), params, target=target.tensor)
        return target

    def _replacing(self, given: Any, old: Operand) -> Result:
        """A copy of `old` to write into, which is what `given` stands for from now on."""
        (copy,) = self._job.apply("copy", (old,))
        match given:
            case {"tensor": str(name)}:
                self.written[existing_name(name)] = copy
                return Result(copy, existing_name(name))
            case {"step": str(step)}:
                self._steps[step][given.get("index", 0)] = Result(copy)
        return Result(copy)

    def _named(self, value: Any) -> Ref | None:
        """The tensor that an argument refers to, if it is a reference."""
        match value:
            case {"tensor": str(text), **rest} if not rest:
                name = existing_name(text)
                if name not in self._fetched:
                    self._fetched[name] = self._job.fetch(name)
                return self.written.get(name) or self._fetched[name]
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

    def _inline(self, value: Any, device: Device, as_tensor: bool) -> Operand:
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
