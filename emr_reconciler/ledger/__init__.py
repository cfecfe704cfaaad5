"""What EMR cannot remember for us, replaced by compare-and-swap."""
