"""Chooses the sizes at which one test runs. docs/audit-internals.md describes its passes."""
