"""Trials of a shared server under abuse. The test suite runs short versions of the untimed ones."""
