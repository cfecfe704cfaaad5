"""A Git repository as a source."""
