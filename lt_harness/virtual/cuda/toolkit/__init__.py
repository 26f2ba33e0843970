"""A stand-in CUDA toolkit, with which a project's own build makes code for the virtual GPU."""
