"""Each peer in a module of its own, so that one which fails to import costs only its own lines."""
