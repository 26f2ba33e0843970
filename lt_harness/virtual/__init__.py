"""The virtual GPU, which lives inside the process of a user's program."""
