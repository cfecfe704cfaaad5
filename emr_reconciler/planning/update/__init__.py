"""The only code that makes a new record: from what EMR shows, what we send, and what people decide."""
