"""What users declare: the schema, its checks, and what follows from a valid job flow. No I/O."""
