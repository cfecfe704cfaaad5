"""Decides what to do. Pure: no I/O, clock, randomness or logs."""
