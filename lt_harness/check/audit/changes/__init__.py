"""What in a project's source depends on what, and so which tests and kernels a change can affect."""
