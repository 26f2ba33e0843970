"""The memory of any program and its children, measured from outside."""
