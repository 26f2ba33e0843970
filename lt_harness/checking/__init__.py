"""Launch files: one launch of a self-contained kernel, checked on sim."""
