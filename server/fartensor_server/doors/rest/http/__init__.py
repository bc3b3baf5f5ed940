"""The parts of HTTP that no route should deal with: bodies, headers and errors."""
