"""What the ledger holds, and the transitions that it may make. No I/O."""
