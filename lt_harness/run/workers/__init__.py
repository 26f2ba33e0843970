"""Runs cases in worker processes and turns what happens into results."""
