"""Between PyTorch's CPU tensors and the server."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fartensor._core import transfer, uploads, views
from fartensor._core.session import Device, link_of
from fartensor._core.tensor import Tensor, handle_of
from fartensor.torch._layouts import order_like
from fartensor.torch._places import ours, theirs
from fartensor_protos import limits
from fartensor_protos.chunks import chunks


def _as_array(tensor: torch.Tensor) -> NDArray[Any]:
    """It shares the tensor's memory."""
    plain = tensor.detach()
    stored = plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain
    array: NDArray[Any] = stored.numpy().view(ours(plain.dtype))
    return array


def upload(tensor: torch.Tensor, device: Device) -> Tensor:
    """It keeps its layout. A batch is copied as it is queued, so that a step need not wait."""
    order = order_like(tensor)
    array = _as_array(tensor.resolve_conj().resolve_neg())
    array = array.transpose(order) if order else array
    if limits.MAX_QUEUED_UPLOAD_BYTES < array.nbytes <= limits.MAX_COPIED_UPLOAD_BYTES:
        x, offset = uploads.blank(array.shape, array.dtype, device), 0
        for chunk in chunks(array, array.dtype):
            link_of(device).put_data(handle_of(x), offset, bytes(chunk))
            offset += len(chunk)
    else:
        x = uploads.from_memory(array, ours(tensor.dtype), device, "C")
    return views.restored(x, order) if order else x


def download(x: Tensor, into: torch.Tensor) -> None:
    """`x` broadcasts to the tensor."""
    is_alike = x.shape == into.shape and theirs(x.dtype) == into.dtype
    if not is_alike or into.is_conj() or into.is_neg() or 0 in into.stride():
        into.copy_(downloaded(x))
    elif x.size > 1:
        order = order_like(into) or tuple(range(x.ndim))
        transfer.to_host(views.permuted(x, order), _as_array(into).transpose(order))
    elif x.size:
        np.copyto(_as_array(into), transfer.to_host(x))  # It may be remembered.


def downloaded(x: Tensor) -> torch.Tensor:
    result = torch.empty(x.shape, dtype=theirs(x.dtype), device="cpu")
    download(x, result)
    return result
