"""Turns a directory or a Git commit into validated manifests."""
