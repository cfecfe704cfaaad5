"""Reads the files of one revision from a directory or a Git repository."""
