"""Manifests, observed clusters, records and actions. No I/O."""
