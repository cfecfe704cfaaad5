"""Finds secrets and masks them, in values and in logs."""
