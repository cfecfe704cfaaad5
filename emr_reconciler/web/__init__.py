"""The read-only status page, probes, metrics and the webhook."""
