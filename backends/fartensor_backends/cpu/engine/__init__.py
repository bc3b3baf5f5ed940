"""Runs fused programs and large ops in tiles, on all the threads, and compiles the hot ones."""
