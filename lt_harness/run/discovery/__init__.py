"""Finds a project's operators, cases and launch files."""
