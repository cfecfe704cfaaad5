"""Facts about EMR: its states, replies and fields, and the marks that we leave in it. No I/O."""
