"""The way to a server: commands go out in order, and answers come back. It knows no tensors."""
