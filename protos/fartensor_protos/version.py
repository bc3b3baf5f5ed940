"""The versions that client and server exchange when a session opens."""

VERSION = "0.1.0"

# The revision of `fartensor.v1`. It grows when the protocol gains something that an older server
# would misread. A server accepts every revision up to its own.
PROTOCOL = 1
