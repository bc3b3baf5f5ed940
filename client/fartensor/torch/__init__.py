"""Importing this gives PyTorch the device "fartensor". See `docs/torch.md`.

import torch, fartensor.torch

model.to("fartensor")  # Its weights are now on the server, and so is its work.
"""

from fartensor.torch import _release  # isort: skip (it must refuse before the others import)
from fartensor.torch import _aten, _autocast, _device_module, _dispatch, _patches
from fartensor.torch._exchange import from_torch, to_torch

__all__ = ["from_torch", "to_torch"]

_device_module.install()
_dispatch.install(_aten.TABLE)
_autocast.install()
_patches.install()
del _release
