"""Whole jobs that tie running, storing, comparing and reporting together, one for each command that needs it."""
