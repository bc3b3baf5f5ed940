"""Modules that hold others in order."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from fartensor.nn._module import Module
from fartensor_protos.errors import ArgumentError, OutOfRangeError, quote


class _Ordered(Module):
    def __len__(self) -> int:
        return len(self._own_modules())

    def __iter__(self) -> Iterator[Module]:
        return (module for _, module in self._own_modules())

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Module:
        if isinstance(index, slice):
            return self._part(dict(self._own_modules()[index]))
        return self._entry(index)[1]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._entry(index)[0], module)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        number = len(self)
        while str(number) in vars(self):  # A slice of a `Sequential` keeps its numbers.
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def _entry(self, index: int) -> tuple[str, Module]:
        entries = self._own_modules()
        if not -len(entries) <= operator.index(index) < len(entries):
            raise OutOfRangeError(f"index {index} is out of range for {len(entries)} modules")
        return entries[index]

    def _part(self, named: Mapping[str, Module]) -> Module:
        return ModuleList(named.values())


class ModuleList(_Ordered):
    """A list of modules. Those in a plain list would not be found by `parameters`."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())


class Sequential(_Ordered):
    """Modules that each take the result of the one before. One dict of them gives them names."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        given: Any = modules
        named = len(given) == 1 and isinstance(given[0], Mapping)
        for name, module in given[0].items() if named else enumerate(given):
            if not isinstance(module, Module):
                raise ArgumentError(
                    f"{quote(module)} is not a module; give each one as an argument, "
                    "as in Sequential(Linear(2, 2), ReLU()) or Sequential(*layers)"
                )
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input

    def _part(self, named: Mapping[str, Module]) -> Module:
        return Sequential(named)
