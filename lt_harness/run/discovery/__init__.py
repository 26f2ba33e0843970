"""Finds a project's operators and cases."""
