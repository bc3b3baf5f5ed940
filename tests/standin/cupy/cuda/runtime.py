from cupy import _hardware
from cupy._hardware import CUDARuntimeError


def driverGetVersion():
    return _hardware.DRIVER


def getDevice():
    return _hardware.current.device


def getDeviceCount():
    if _hardware.DRIVER < 12000:
        raise CUDARuntimeError(35)
    if not _hardware.GPUS:
        raise CUDARuntimeError(100)
    return _hardware.GPUS


def getDeviceProperties(device):
    return {"name": b"Stand-in %d" % device, "totalGlobalMem": _hardware.MEMORY}
