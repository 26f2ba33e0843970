"""Grows the sizes of a project's own tests and launch files until something breaks."""
