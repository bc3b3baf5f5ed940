"""The versions that client and server exchange when a session opens."""

VERSION = "0.2.0"

# It grows with any change to what crosses the wire. A client and its server must have the same.
PROTOCOL = 2
