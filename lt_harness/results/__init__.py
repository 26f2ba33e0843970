"""Results, and the run folders that hold them."""
