"""The HTTP door as a client: it records through the SDK, for an executor in this process."""
