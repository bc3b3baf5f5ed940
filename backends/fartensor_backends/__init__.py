"""Backends: what owns a device's memory and runs kernels on it."""
