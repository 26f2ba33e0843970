"""Launch files: one launch of one kernel, checked on sim."""
