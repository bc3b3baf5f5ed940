"""Speed and memory, each measured beside its baseline in the same run. Run `make bench`."""
