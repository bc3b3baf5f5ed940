"""The kernels of the ops that are not elementwise."""
