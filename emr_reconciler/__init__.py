"""A GitOps controller for Amazon EMR."""

__version__ = "0.1.0"
