"""Named tensors that outlive sessions and, unless it is told otherwise, the server."""
