"""Edits of Triton kernels and of the Python that launches them."""
