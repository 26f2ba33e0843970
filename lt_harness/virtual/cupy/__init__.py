"""CuPy on the virtual GPU. CuPy's own code runs; its calls of CUDA are answered, and sim runs what it compiles."""
