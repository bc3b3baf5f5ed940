"""The compiled loop: it runs the CPU's small ops itself, and passes on all other commands."""
