"""What runs on Dask's workers. The server only names these functions and their arguments."""
