"""What a server that runs sessions in its own process may use, besides the public names."""

from fartensor._core.recorder import apply
from fartensor._core.session import pinned
from fartensor._core.tensor import Storage, handle_of, new_tensor, operand_of, spec_of
from fartensor._core.uploads import blank
from fartensor._core.views import alias
from fartensor._link.link import Link
from fartensor._link.ticket import Sink, Ticket
from fartensor._link.untold import as_exception
from fartensor._lists.tensor_list import slots_of
from fartensor._saved.functions import bound
from fartensor._saved.recording import finish, recording
from fartensor._saved.structures import flattened

__all__ = [
    "Link",
    "Sink",
    "Storage",
    "Ticket",
    "alias",
    "apply",
    "as_exception",
    "blank",
    "bound",
    "finish",
    "flattened",
    "handle_of",
    "new_tensor",
    "operand_of",
    "pinned",
    "recording",
    "slots_of",
    "spec_of",
]
