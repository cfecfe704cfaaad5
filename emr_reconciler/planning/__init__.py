"""Decides what to do about a job flow. It is pure: no I/O, clock, randomness or logs. Start at planner.py."""
