"""How the harness starts another process, watches it, and boots inside it."""
