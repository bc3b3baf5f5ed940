"""The machine's resources: its cores and memory, the allocator, and the threads."""
