"""Edits of CUDA kernels and of their host code."""
