"""Reverse-mode gradients. The tape lives here, in the client; see `docs/architecture.md`."""
