"""Which elements an item touches, and what follows from that."""
