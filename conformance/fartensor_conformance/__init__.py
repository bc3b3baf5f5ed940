"""Tests that any backend should pass: `python -m fartensor_conformance DEVICE`.

They use a device as a client does, through a real server, with NumPy as the oracle. What a device
does not declare is skipped.
"""
