"""A refusal suggests an option only once the file has been read with it.

The code that finds a fault says what might settle it. `advise` tries each of those ways, follows
those that lead to another fault with ways of its own, and writes out the ones that end well.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from fartensor_protos.errors import Error

_Error = TypeVar("_Error", bound=Error)

Spell: TypeAlias = Callable[[str, str], str]
"""How the user writes an option with a value, such as `?decimal=comma` or `--decimal comma`."""

_MOST_STEPS = 4
_MOST_BRANCHES = 4
_MOST_SHOWN = 4
_GROWING = {"columns", "missing"}  # A later value of these refines an earlier one.


class Way(NamedTuple):
    condition: str
    """What the user has to know to be true, since the file does not show it."""
    settings: Mapping[str, str]


def way(condition: str, **settings: str) -> Way:
    return Way(condition, settings)


def refusal(error: _Error, *ways: Way, remedy: str = "") -> _Error:
    """The error, with ways that might settle it, and what to do to the file if none does."""
    known = _ways_of(error)
    vars(error)["ways"] = known + [x for x in ways if all(x.settings != y.settings for y in known)]
    if remedy:
        vars(error)["remedy"] = remedy
    return error


def advise(
    error: Error,
    attempt: Callable[[Mapping[str, str]], object],
    spell: Spell,
    last_resort: Sequence[Way] = (),
) -> bool:
    """Add to the message the ways with which `attempt` succeeds. Gives whether there are any."""
    problem, obstacles = error.reason, list[str]()

    def followed(ways: Sequence[Way]) -> list[Way]:
        return [x for first in ways for x in _followed(first, problem, attempt, obstacles)]

    found = followed(_ways_of(error)) or followed(last_resort)
    working = [x for x in found if not any(y.settings.items() < x.settings.items() for y in found)]
    advice = [
        f"if {condition}, use {' and '.join(spell(*x) for x in settings.items())}"
        for condition, settings in working[:_MOST_SHOWN]
    ]
    if not advice and "remedy" in vars(error):
        advice = [vars(error)["remedy"]]
    elif not advice and obstacles:
        advice = [f"no option reads it, since {obstacles[0]}"]
    error.reason = "; ".join([problem, *advice])
    return bool(working)


def _followed(
    first: Way, problem: str, attempt: Callable[[Mapping[str, str]], object], obstacles: list[str]
) -> list[Way]:
    """The shortest ways that begin with `first` and work. What stops the others is noted."""
    candidates = [(first, problem)]
    for _ in range(_MOST_STEPS):
        working, longer = [], list[tuple[Way, str]]()
        for candidate, before in candidates[:_MOST_BRANCHES]:
            try:
                attempt(candidate.settings)
            except Error as error:
                if error.reason != before:  # Or the last step did nothing.
                    longer += [(x, error.reason) for x in _extended(candidate, _ways_of(error))]
                    obstacles.append(error.reason)
            else:
                working.append(candidate)
        if working:
            return working
        candidates = longer
    return []


def _extended(start: Way, ways: Sequence[Way]) -> Iterator[Way]:
    for condition, settings in ways:
        if start.settings.keys() & settings.keys() <= _GROWING:
            yield Way(f"{start.condition} and {condition}", {**start.settings, **settings})


def _ways_of(error: Error) -> list[Way]:
    ways: list[Way] = vars(error).get("ways", [])
    return ways
