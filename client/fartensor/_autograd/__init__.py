"""Reverse-mode gradients. The tape lives here, in the client; see `docs/architecture.md`."""

from fartensor._autograd import recording
from fartensor._core import hooks

hooks.observer = recording
