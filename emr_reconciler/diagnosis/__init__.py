"""Finds out why a step or a launch failed, for `logs` and the status page."""
