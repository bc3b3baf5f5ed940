"""Work that the server keeps: saved functions, and jobs."""
