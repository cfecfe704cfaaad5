"""What `demo` shows, and the surroundings in which it runs."""
