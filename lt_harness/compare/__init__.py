"""Judges two sides of results against each other, or a series of runs over time."""
