class CUDADriverError(RuntimeError):
    """The stand-in reports every fault through the runtime."""
