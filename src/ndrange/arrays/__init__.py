"""Array and its constructors."""
