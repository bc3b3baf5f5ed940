"""Stretches of small ops that repeat, replayed without checks or planning."""
