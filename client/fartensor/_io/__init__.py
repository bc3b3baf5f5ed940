"""`load` and `save`."""
