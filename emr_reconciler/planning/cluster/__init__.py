"""Decides when to launch, adopt and end a cluster. It reads the record, and never changes it."""
