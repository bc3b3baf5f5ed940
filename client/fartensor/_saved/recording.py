"""Has the server note the ops of one call, while it runs them on copies of the examples."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from fartensor._core import hooks, recorder
from fartensor._core.session import Session, link_of, pinned
from fartensor._core.store import leaving, named
from fartensor._core.tensor import Tensor
from fartensor_protos.errors import Error
from fartensor_protos.v1 import service_pb2 as pb


@contextmanager
def recording(session: Session, examples: Mapping[str, Any]) -> Iterator[list[Tensor]]:
    """Gives the stand-ins for the examples. The block ends with a `define` or a `submit`."""
    link = link_of(session)
    with pinned(session):
        inputs = _copies(session, examples.values())
        try:
            link.ask(pb.Request(record={"items": list(map(named, examples, inputs))}))
            link.tape.forget()  # A value that is remembered could be read without the server.
            yield inputs
        except BaseException:
            with suppress(Error):
                link.request(pb.Request(end_recording={}))
            raise


def finish(session: Session, kind: str, outputs: Mapping[str, Any], **recorded: object) -> pb.Reply:
    copies = _copies(session, outputs.values())
    asked: dict[str, Any] = {kind: {"outputs": list(map(named, outputs, copies)), **recorded}}
    return link_of(session).ask(pb.Request(**asked))


def _copies(session: Session, values: Iterable[Any]) -> list[Tensor]:
    """Whole, row-major storages, of whose values the client knows nothing."""
    with hooks.observer.paused():
        tensors = [x if isinstance(x, Tensor) else leaving(session, x) for x in values]
        for x in tensors:
            if x.device.session is not session:
                raise recorder.mixed(x.device, session.devices()[0])
        return [recorder.apply("copy", (x,), device=x.device, arranged=True) for x in tensors]
