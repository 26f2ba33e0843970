"""What the code of a kernel shows before it runs."""
