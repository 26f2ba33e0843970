"""The cpu device: CUDA source compiled natively, with a runtime that runs its blocks and threads."""
