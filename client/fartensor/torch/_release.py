"""Refuses, when it is imported, a PyTorch that cannot have the device.

A device that is written in Python stands on interfaces which PyTorch calls experimental, so only
the releases that have been tested are let through.
"""

NAME = "fartensor"
RELEASES = ("2.13",)

_INSTALL = "install one with `pip install 'fartensor[torch]'`"

try:
    import torch
except ModuleNotFoundError as missing:
    if missing.name != "torch":
        raise
    raise ModuleNotFoundError(f"fartensor.torch needs PyTorch; {_INSTALL}", name="torch") from None

if ".".join(torch.__version__.split(".")[:2]) not in RELEASES:
    raise ImportError(
        f"fartensor.torch serves PyTorch {' and '.join(RELEASES)}, not {torch.__version__}; "
        f"{_INSTALL}"
    )
if (_taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
    raise ImportError(f"PyTorch has room for one device from outside, and {_taken!r} has taken it")
