"""The interpreter in C++, and the Python that loads and drives it."""
