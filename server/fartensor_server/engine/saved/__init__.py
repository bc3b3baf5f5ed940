"""Commands that are kept, to be run again with no client: saved functions, and steps of jobs."""
