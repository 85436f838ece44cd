"""Pure functions of a space, its arguments and a device's limits."""
