"""Runs suites: finds their cases, plans and places them, runs them in workers, and verifies their outputs."""
