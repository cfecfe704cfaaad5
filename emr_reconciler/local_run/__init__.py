"""Hadoop streaming on this machine, for `run-local`."""
