"""CUDA host code on the virtual GPU: its builds, its runtime, and the checks of its integer arithmetic."""
