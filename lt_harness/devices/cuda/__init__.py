"""The cuda device: NVRTC compiles, and CuPy allocates and launches."""
