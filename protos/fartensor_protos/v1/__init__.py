"""Version 1 of the wire protocol. `make protos` generates the code from `service.proto`."""
