"""Empty. Its stub shows type checkers and editors what `fartensor._methods` adds to the core."""
