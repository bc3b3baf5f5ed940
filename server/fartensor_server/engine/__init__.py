"""Checks and runs one session's commands. It knows nothing of connections or other sessions."""
