"""`cupy.linalg` stands in for it."""
