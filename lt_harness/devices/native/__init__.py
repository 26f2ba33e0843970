"""CUDA source on a CPU: the compiler and prelude that cpu and sim share, and the runtime of cpu."""
