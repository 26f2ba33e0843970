"""The `cuda` device of PyTorch, on the virtual GPU."""
