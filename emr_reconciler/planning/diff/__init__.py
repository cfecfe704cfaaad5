"""Compares a running cluster with its manifest. It reads the record, and never changes it."""
