"""The debug device, which runs the Python function itself."""
