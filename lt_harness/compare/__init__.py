"""Two sides, or a series of runs, joined and judged into one table."""
