"""Memory as seen from outside a process."""
