"""Turns runs, plans, comparisons and histories into documents, and draws those for each kind of reader."""
