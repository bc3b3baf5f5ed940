"""Devices, the accounts that limit them, and the buffers and storages that hold tensors."""
