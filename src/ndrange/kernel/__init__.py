"""@kernel and Launch: bind arguments, specialise, cache, dispatch."""
