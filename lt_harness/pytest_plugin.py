"""The pytest front on the runner."""
