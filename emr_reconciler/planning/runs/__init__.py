"""Decides which steps and jobs to start or cancel. It reads the record, and never changes it."""
