"""The typed, structured IR. `nodes` lists its operations."""
