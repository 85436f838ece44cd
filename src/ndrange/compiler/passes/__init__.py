"""IR to IR transformations."""
