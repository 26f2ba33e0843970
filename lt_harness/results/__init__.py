"""Defines a result, and stores results in run folders, pandas tables and CSV files."""
