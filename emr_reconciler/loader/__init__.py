"""Turns one revision's files into validated manifests."""
