"""The compilers, their cache, and the prelude through which clang takes CUDA source."""
