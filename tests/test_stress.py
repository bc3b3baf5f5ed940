"""Short versions of the trials of `make stress` that have no time for a target."""

import pytest

from benchmarks.stress.crowd import crowd
from benchmarks.stress.cuts import cuts
from benchmarks.stress.messages import messages
from benchmarks.stress.sweep import FAMILIES, sweep


@pytest.mark.parametrize(
    ("trial", "size"),
    [(cuts, [60]), (crowd, [8, 3]), (messages, [5000])],
    ids=["cuts", "crowd", "messages"],
)
def test_a_trial_holds(trial, size):
    rows = list(trial(*size))
    assert rows
    assert [row for row in rows if not row.met] == []


@pytest.mark.long
def test_the_sweep_has_a_case_for_every_op():
    assert len(list(sweep(1 << 12))) == len(FAMILIES)
