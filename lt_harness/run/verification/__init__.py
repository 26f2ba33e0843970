"""Compares an operator's outputs with what its reference expects."""
