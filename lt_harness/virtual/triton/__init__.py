"""Triton on the virtual GPU. These modules load only once the program has imported Triton."""
