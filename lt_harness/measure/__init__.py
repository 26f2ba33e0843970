"""Measures the host and GPU memory of processes, and how much of each is free."""
