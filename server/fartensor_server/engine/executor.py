"""One session's tensors, and the parts that work on them. Both doors lead here."""

import operator
from collections.abc import Callable, Sequence

from fartensor_server.engine.commands import Commands
from fartensor_server.engine.meter import Meter
from fartensor_server.engine.mount_access import MountAccess
from fartensor_server.engine.reads import Reads
from fartensor_server.engine.replay.recording import Rehearsal
from fartensor_server.engine.replay.replays import Replays
from fartensor_server.engine.saved.functions import Functions, InTurns
from fartensor_server.engine.saved.iteration import Iteration
from fartensor_server.engine.state import State
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.devices import Device
from fartensor_server.store.catalog import Store
from fartensor_server.store.mounts import Mounts


class Executor:
    """Only a method that says so may overlap another call to the executor or to its parts."""

    def __init__(
        self,
        devices: Sequence[Device],
        store: Store,
        user: str,
        *,
        fusion: bool = True,
        in_turns: InTurns = operator.call,
        mounts: Mounts | None = None,
    ) -> None:
        def rehearsal(device: Device) -> Rehearsal:
            other = Executor([device], store, user, fusion=fusion)
            return Rehearsal(other.commands.run, other.reads.sync, other.state.handles)

        self.store, self.user = store, user
        self.state = state = State(devices, user, fusion=fusion)
        self._replays = Replays(state, rehearsal)
        self.commands = Commands(state, self._replays)
        self.reads = Reads(state)
        self.stored = StoreAccess(state, self.reads, store)
        self.functions = Functions(state, self.commands, self.reads, self.stored, store, in_turns)
        self.iteration = Iteration(state, self.stored, self.functions)
        self.mounted = MountAccess(state, mounts or Mounts())
        self.meter = Meter(state)

    def shed(self, also: Callable[[], None]) -> bool:
        """From any thread, after `stop`: free all but what a kernel on the CPU is still using.

        Gives whether there was such a kernel. Only then is the session's thread sure to touch
        nothing, and `also` is called while that is so.
        """
        state = self.state
        with state.runner.detained() as running:
            needed = {view.storage for step in running for view in step.views}
            if not running or running[0].outputs[0].storage.arena.device.name != "cpu":
                return False
            waiting = [view for step in state.scheduler.waiting for view in step.views]
            with state.arenas:
                also()
                for view in (*state.handles.values(), *waiting):
                    if view.storage not in needed:
                        view.storage.drop_buffer()
            return True

    def close(self) -> None:
        """Drop the work that has been put off, and free every tensor."""
        state = self.state
        state.stop()
        state.finish()
        self.functions.end_recording()
        with state.arenas:
            for handle in list(state.handles):
                state.handles.free(handle)
            self._replays.drop_all()
        state.arenas.close()
        self.meter.report()
