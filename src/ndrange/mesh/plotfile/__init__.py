"""AMReX plotfiles."""
