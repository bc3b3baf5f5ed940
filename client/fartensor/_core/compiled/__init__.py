"""The recorder's commonest paths in Cython. Without them, every op takes `recorder.apply`."""
