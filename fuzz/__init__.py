"""A coverage-guided fuzzer for the server's compiled decoder and loop. See `__main__`."""
