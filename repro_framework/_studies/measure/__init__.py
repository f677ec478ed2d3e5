"""One measurement."""
